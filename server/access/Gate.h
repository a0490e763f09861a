/// Says who a caller is. Thread-safe.
///
/// With a token file, the call's bearer token decides. Without one there is a single tenant, and each caller is an
/// admin unless the server asks for client certificates: those tell a fleet's hosts from strangers, but not its
/// operators from its hosts.
#pragma once

#include "server/access/TokenFile.h"

namespace grpc {
class ServerContext;
} // namespace grpc

namespace kiln {

class Gate {
public:
  /// `tokens` may be null.
  Gate(std::unique_ptr<TokenFile> tokens, bool asksForCertificates)
      : tokens(std::move(tokens)), asksForCertificates(asksForCertificates) {}

  /// The error is UNAUTHENTICATED.
  absl::StatusOr<Identity> identify(const grpc::ServerContext &context);

  /// The same, and PERMISSION_DENIED unless the caller is an admin.
  absl::StatusOr<Identity> identifyAdmin(const grpc::ServerContext &context);

private:
  const std::unique_ptr<TokenFile> tokens;
  const bool asksForCertificates;
};

} // namespace kiln
