#include "client/Client.h"
#include "tests/bench/Commands.h"
#include "tests/bench/EmptyService.h"

#include <absl/strings/str_join.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <iostream>
#include <iterator>
#include <thread>

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;

double getSecondsSince(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

absl::Status checkHit(const absl::StatusOr<v1::CompileResponse> &response) {
  if (response.ok() &&
      (response->outcome() != v1::OUTCOME_SUCCEEDED || response->results(0).source() != v1::SOURCE_MEMORY))
    return absl::InternalError("this is no hit in memory:\n" + response->DebugString());
  return response.status();
}

/// The clients of one server, which keep their connections from one turn to the next.
class Crowd {
public:
  Crowd(std::string address, const v1::CompileRequest &request) : address(std::move(address)), request(request) {}

  absl::Status takeTurn(size_t clientCount, size_t callCount) {
    while (clients.size() < clientCount) {
      absl::StatusOr<std::unique_ptr<Client>> client = Client::create({.server = address});
      if (!client.ok())
        return client.status();
      clients.push_back(*std::move(client));
    }
    std::vector<double> times(callCount);
    std::vector<absl::Status> statuses(clientCount);
    std::atomic<size_t> next = 0;
    Clock::time_point start = Clock::now();
    {
      std::vector<std::jthread> threads;
      threads.reserve(clientCount);
      for (size_t i = 0; i < clientCount; ++i)
        threads.emplace_back([&, i] { statuses[i] = call(*clients[i], next, times); });
    }
    double whole = getSecondsSince(start);
    for (const absl::Status &status : statuses) {
      if (!status.ok())
        return status;
    }
    std::cout << whole << ' ' << absl::StrJoin(times, " ") << '\n' << std::flush;
    return absl::OkStatus();
  }

private:
  absl::Status call(Client &client, std::atomic<size_t> &next, std::span<double> times) const {
    for (size_t index = next++; index < times.size(); index = next++) {
      Clock::time_point start = Clock::now();
      absl::StatusOr<v1::CompileResponse> response = client.compile(request);
      times[index] = getSecondsSince(start);
      if (absl::Status status = checkHit(response); !status.ok())
        return status;
    }
    return absl::OkStatus();
  }

  const std::string address;
  const v1::CompileRequest &request;
  std::vector<std::unique_ptr<Client>> clients;
};

/// The first call fills the cache, and the second is the hit whose reply the empty service gives.
absl::Status mirrorHit(const std::string &address, const v1::CompileRequest &request, EmptyService &service) {
  absl::StatusOr<std::unique_ptr<Client>> client = Client::create({.server = address});
  if (absl::Status status = client.ok() ? (*client)->compile(request).status() : client.status(); !status.ok())
    return status;
  absl::StatusOr<v1::CompileResponse> hit = (*client)->compile(request);
  absl::Status status = checkHit(hit);
  return status.ok() ? service.serve(*hit) : status;
}

} // namespace

absl::Status serveHits(const std::string &address, const std::string &emptyAddress, const std::string &module,
                       const std::string &target) {
  EmptyService service(emptyAddress);
  std::ifstream file(module);
  if (!file)
    return absl::NotFoundError("cannot read " + module);
  v1::CompileRequest request;
  request.set_module(std::string(std::istreambuf_iterator(file), {}));
  request.add_targets(target);
  if (absl::Status status = mirrorHit(address, request, service); !status.ok())
    return status;
  std::cout << "ready\n" << std::flush;

  Crowd kilnd(address, request);
  Crowd empty(emptyAddress, request);
  std::string server;
  for (size_t clients = 0, calls = 0; std::cin >> server >> clients >> calls;) {
    if (server != "kilnd" && server != "empty")
      return absl::InvalidArgumentError("there is no server '" + server + "'");
    if (absl::Status status = (server == "kilnd" ? kilnd : empty).takeTurn(clients, calls); !status.ok())
      return status;
  }
  return absl::OkStatus();
}

} // namespace kiln
