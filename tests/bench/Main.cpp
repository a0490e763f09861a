/// Prints what a miss and a hit cost, each as a ratio to a baseline that is measured beside it. Run by scripts/bench.
#include "client/Client.h"
#include "tests/bench/Comparison.h"
#include "tests/bench/EmptyService.h"
#include "tests/bench/Programs.h"

#include <absl/cleanup/cleanup.h>

#include <cstdlib>
#include <iostream>

namespace fs = std::filesystem;

namespace kiln {
namespace {

constexpr int kProcessPairs = 50;
constexpr int kCallPairs = 10000;

v1::CompileRequest makeRequest(const std::string &input, const std::string &target, bool noCache) {
  v1::CompileRequest request;
  request.set_module(readWhole(input));
  request.add_targets(target);
  request.set_no_cache(noCache);
  return request;
}

/// Fails unless the result comes from `source`, so that a figure is what it claims to be.
Contender makeCall(const std::string &name, Client &client, const v1::CompileRequest &request, v1::Source source) {
  return {name, [&client, request, source] {
            absl::StatusOr<v1::CompileResponse> response = client.compile(request);
            if (response.ok() &&
                (response->outcome() != v1::OUTCOME_SUCCEEDED || response->results(0).source() != source))
              return absl::InternalError("unexpected response:\n" + response->DebugString());
            return response.status();
          }};
}

Contender makeProcess(const std::string &name, const CommandWords &command, const fs::path &folder) {
  return {name, [command, log = folder / "log"] { return runProgram(command, log); }};
}

/// The first call fills the cache, and the second is the hit whose payload the empty service returns.
absl::Status compareHit(Client &kiln, const v1::CompileRequest &request, EmptyService &service, Client &empty) {
  kiln.compile(request).IgnoreError();
  absl::StatusOr<v1::CompileResponse> hit = kiln.compile(request);
  if (absl::Status status = hit.ok() ? service.serve(*hit) : hit.status(); !status.ok())
    return status;
  return compare("hit, sm_90", kCallPairs, makeCall("kilnd", kiln, request, v1::SOURCE_MEMORY),
                 makeCall("empty gRPC", empty, request, v1::SOURCE_MEMORY));
}

absl::Status runBenchmark(const std::string &input, const fs::path &folder) {
  std::string emptyAddress = "unix:" + (folder / "empty").string();
  EmptyService emptyService(emptyAddress);

  // An interrupted run then leaves no daemon behind for long.
  ::setenv("KILN_IDLE_EXIT", "30s", /*replace=*/1);
  auto local = Client::create({.cacheDir = folder / "cache", .daemonProgram = getKilnProgram("kilnd")});
  if (absl::Status status = local.ok() ? (*local)->startDaemon() : local.status(); !status.ok())
    return status;
  absl::Cleanup stop = [&] { (*local)->stopServer().IgnoreError(); };
  // Both servers are reached by address, through the same client code.
  std::unique_ptr<Client> kiln = Client::create({.server = (*local)->getAddress()}).value();
  std::unique_ptr<Client> empty = Client::create({.server = emptyAddress}).value();

  CommandWords cudaBaseline;
  for (const std::string target : {"sm_90", "gfx942"}) {
    absl::StatusOr<CommandWords> baseline = prepareMlirOpt(input, target, folder);
    if (!baseline.ok())
      return baseline.status();
    if (cudaBaseline.empty())
      cudaBaseline = *baseline;
    Contender miss = makeCall("kilnd", *kiln, makeRequest(input, target, /*noCache=*/true), v1::SOURCE_COMPILED);
    absl::Status status = compare("miss, " + target, kProcessPairs, makeProcess("mlir-opt", *baseline, folder), miss);
    if (!status.ok())
      return status;
  }

  absl::Status status = compareHit(*kiln, makeRequest(input, "sm_90", /*noCache=*/false), emptyService, *empty);
  if (!status.ok())
    return status;

  ::setenv("KILN_CACHE_DIR", (folder / "cache").c_str(), /*replace=*/1);
  ::unsetenv("KILN_SERVER");
  CommandWords command = {getKilnProgram("kiln"), "compile", input, "-t", "sm_90", "-o", folder / "out/"};
  return compare("hit by CLI, sm_90", kProcessPairs, makeProcess("mlir-opt", cudaBaseline, folder),
                 makeProcess("kiln", command, folder));
}

} // namespace
} // namespace kiln

int main(int argc, char **argv) {
  if (argc != 2) {
    std::cerr << "usage: kiln-bench FILE\n";
    return 2;
  }
  char folder[] = "/tmp/kiln-bench-XXXXXX";
  if (!::mkdtemp(folder)) {
    std::perror("kiln-bench: cannot create a folder in /tmp");
    return 1;
  }
  absl::Status status = kiln::runBenchmark(argv[1], folder);
  fs::remove_all(folder);
  if (!status.ok())
    std::cerr << "kiln-bench: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
