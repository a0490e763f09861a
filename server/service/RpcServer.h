/// The gRPC server: Kiln's two services, with health and reflection. One thread owns it.
#pragma once

#include "server/service/ListenAddress.h"
#include "server/service/ServerParts.h"

namespace grpc {
class Server;
class ServerCredentials;
class Service;
} // namespace grpc

namespace kiln {

struct RpcOptions {
  ListenAddress address;
  std::shared_ptr<grpc::ServerCredentials> credentials;
  /// After this long a TCP client is asked to connect anew, which makes it look for new replicas. Its calls go on.
  absl::Duration connectionAge;
};

class RpcServer {
public:
  /// Returns once it is serving. A Unix socket gets its permissions from the process's umask.
  static absl::StatusOr<std::unique_ptr<RpcServer>> start(const RpcOptions &options, ServerParts &parts);

  ~RpcServer();

  /// With the port that was picked, if it was given as 0.
  const std::string &getAddress() const { return address; }

  /// Call this when the lifecycle is stopping. It reports NOT_SERVING, gives running calls `patience` to finish, and
  /// cancels the rest.
  void drain(absl::Duration patience);

private:
  explicit RpcServer(ServerParts &parts);

  Lifecycle &lifecycle;
  std::unique_ptr<grpc::Service> compiler;
  std::unique_ptr<grpc::Service> admin;
  std::unique_ptr<grpc::Server> server;
  std::string address;
};

} // namespace kiln
