/// Where a server listens: `unix:PATH` or `HOST:PORT`. A small value.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>

namespace kiln {

class ListenAddress {
public:
  /// The error is INVALID_ARGUMENT.
  static absl::StatusOr<ListenAddress> parse(const std::string &text);

  bool isUnix() const { return !path.empty(); }

  /// True for a Unix socket, a loopback address and `localhost`. No name is looked up, so any other counts as remote.
  bool isLocal() const;

  /// gRPC replaces whatever socket it finds at a path. This fails if something listens there, or if it is no socket.
  absl::Status checkFree() const;

  /// For a client, once the server has its port.
  std::string describe(int boundPort) const;
  std::string describe() const { return describe(port); }

  std::string getGrpcAddress() const;

private:
  /// One of the two is empty.
  std::string path;
  std::string host;
  uint32_t port = 0;
};

} // namespace kiln
