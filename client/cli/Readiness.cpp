#include "client/cli/Readiness.h"

#include "client/Address.h"
#include "support/FileDescriptor.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include <netdb.h>
#include <sys/socket.h>

#include <cstring>

namespace kiln {
namespace {

constexpr timeval kPatience = {.tv_sec = 3};
constexpr std::string_view kRequest = "GET /readyz HTTP/1.0\r\n\r\n";
/// The length of `HTTP/1.1 200`.
constexpr size_t kStatusBytes = 12;

/// Empty if the server is ready, and otherwise why not.
std::string ask(const addrinfo &server) {
  FileDescriptor connection(::socket(server.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    ::setsockopt(connection.get(), SOL_SOCKET, option, &kPatience, sizeof(kPatience));
  std::string reply(kStatusBytes, '\0');
  if (::connect(connection.get(), server.ai_addr, server.ai_addrlen) != 0 ||
      ::send(connection.get(), kRequest.data(), kRequest.size(), MSG_NOSIGNAL) < 0 ||
      ::recv(connection.get(), reply.data(), reply.size(), MSG_WAITALL) < 0)
    return errno == EAGAIN || errno == EINPROGRESS ? "it did not answer in time" : std::strerror(errno);
  if (!reply.starts_with("HTTP/1."))
    return "that is not a metrics port";
  return reply.ends_with(" 200") ? "" : "it answered " + reply;
}

} // namespace

absl::Status checkReady(const std::string &metricsAddress) {
  absl::StatusOr<std::vector<Address>> addresses = parseAddresses(metricsAddress);
  if (!addresses.ok() || addresses->size() != 1 || addresses->front().host.empty() || addresses->front().tls)
    return absl::InvalidArgumentError("--metrics-listen or KILN_METRICS_LISTEN must give the server's metrics address "
                                      "as HOST:PORT");
  const Address &address = addresses->front();
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo *found = nullptr;
  if (int error = ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found))
    return absl::UnavailableError(absl::StrCat("cannot look up ", address.host, ": ", ::gai_strerror(error)));
  absl::Cleanup release = [found] { ::freeaddrinfo(found); };

  std::string problem;
  for (const addrinfo *server = found; server; server = server->ai_next) {
    problem = ask(*server);
    if (problem.empty())
      return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat("the server at ", metricsAddress, " is not ready: ", problem));
}

} // namespace kiln
