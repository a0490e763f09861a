/// The addresses of servers as users write them. All of it is thread-safe.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <vector>

namespace kiln {

/// A Unix socket, or else a host and a port.
struct Address {
  /// As it was written.
  std::string text;
  std::string socket;
  /// A name or an IP address, without brackets.
  std::string host;
  uint16_t port = 0;
  /// It was written with `tls://`.
  bool tls = false;
};

/// Reads one or more addresses with commas between them. gRPC cannot reach a socket whose path has one. The error is
/// INVALID_ARGUMENT.
absl::StatusOr<std::vector<Address>> parseAddresses(const std::string &list);

/// False for a name.
bool isIpAddress(const std::string &host);
bool isIpv6(const std::string &ip);
bool isLoopback(const std::string &ip);

/// `HOST:PORT`, with brackets around an IPv6 address.
std::string joinHostAndPort(const std::string &host, uint16_t port);

/// The IP addresses of `host`, in the order that the system prefers. It takes as long as the system's resolver does.
absl::StatusOr<std::vector<std::string>> lookUpHost(const std::string &host);

} // namespace kiln
