#pragma once

#include "client/Client.h"
#include "client/LocalDaemon.h"
#include "kiln/v1/admin_service.grpc.pb.h"
#include "kiln/v1/compiler_service.grpc.pb.h"

#include <absl/base/thread_annotations.h>
#include <absl/functional/function_ref.h>
#include <absl/synchronization/mutex.h>

#include <optional>

namespace kiln {

struct Stubs {
  explicit Stubs(const std::shared_ptr<grpc::ChannelInterface> &channel) : compiler(channel), admin(channel) {}

  v1::CompilerService::Stub compiler;
  v1::AdminService::Stub admin;
};

/// Carries a `Client`'s calls to its server, and decides which of them to try again. Thread-safe.
class Connection {
public:
  /// Whether a call may start or replace the local daemon.
  enum class Start { Never, IfNeeded };
  /// Makes one RPC. It may be called several times.
  using Attempt = absl::FunctionRef<grpc::Status(Stubs &, grpc::ClientContext &)>;

  static absl::StatusOr<std::unique_ptr<Connection>> create(const ClientOptions &options);

  absl::Status call(Start start, absl::Time deadline, Attempt attempt);

  const std::string &getAddress() const { return address; }
  /// Null if a server was named.
  const LocalDaemon *getLocalDaemon() const { return daemon ? &*daemon : nullptr; }

private:
  Connection(std::string address, std::optional<LocalDaemon> daemon, absl::Duration connectTimeout);

  absl::Status callDaemon(absl::Time deadline, Attempt attempt);
  absl::Status callOnce(absl::Time deadline, Attempt attempt);
  std::shared_ptr<Stubs> getStubs();

  const std::string address;
  const std::optional<LocalDaemon> daemon;
  const absl::Duration connectTimeout;

  absl::Mutex mutex;
  /// Null before the first call and after a lost connection.
  std::shared_ptr<Stubs> stubs ABSL_GUARDED_BY(mutex);
};

} // namespace kiln
