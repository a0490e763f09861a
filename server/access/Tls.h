#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

namespace grpc {
class ServerCredentials;
} // namespace grpc

namespace kiln {

/// Paths of PEM files.
struct TlsFiles {
  /// The server's certificate, then any intermediate ones. Empty for no TLS.
  std::string certificate;
  std::string key;
  /// If it is given, a client must show a certificate that one of these has signed.
  std::string clientCa;
};

/// Checks the files now. From then on gRPC reads them once a second, for new connections.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> createCredentials(const TlsFiles &files);

} // namespace kiln
