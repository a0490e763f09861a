/// The C++ client of a Kiln server. It links no LLVM.
///
///   auto client = kiln::Client::create(kiln::ClientOptions::fromEnvironment());
///   kiln::v1::CompileRequest request;
///   request.set_module(text);
///   request.add_targets("sm_90");
///   auto response = (*client)->compile(request);
///   if (response.ok() && response->outcome() == kiln::v1::OUTCOME_SUCCEEDED)
///     load(response->results(0).artifacts(0).data());
///
/// A module that does not compile is an answer, not an error: look at the response's outcome and diagnostics. An error
/// is about the call or the service, and has the code that proto/kiln/v1 gives it. UNAVAILABLE also covers a local
/// daemon that could not be started, and says why.
#pragma once

#include "kiln/v1/admin_service.pb.h"
#include "kiln/v1/compiler_service.pb.h"

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <memory>
#include <string>

namespace kiln {

class Connection;

struct ClientOptions {
  /// `unix:PATH` or `HOST:PORT`. If it is empty the client uses the local daemon of `cacheDir`: it starts one when a
  /// call needs it, replaces one of another build, and repeats a call that was cut off by the daemon's exit.
  std::string server;
  /// The local daemon's cache folder. There is one daemon for each folder.
  std::string cacheDir;
  /// The local daemon's program. By default it is the `kilnd` beside the running program, or else the one on PATH.
  std::string daemonProgram;
  /// How long a server may take to accept a connection. One that refuses it fails the call at once.
  absl::Duration connectTimeout = absl::Seconds(5);

  /// What `kiln` uses: KILN_SERVER, and KILN_CACHE_DIR or else `kiln` in the XDG cache folder.
  static ClientOptions fromEnvironment();
};

struct CompileCallOptions {
  /// When to give up with DEADLINE_EXCEEDED. It does not cut short the start of a local daemon.
  absl::Time deadline = absl::InfiniteFuture();
  /// Called on the calling thread as the request's jobs move on.
  std::function<void(const v1::Progress &)> onProgress;
};

/// Thread-safe: calls from many threads share one connection and run side by side. Every call blocks. HTTP proxy
/// settings in the environment are ignored.
class Client {
public:
  /// Neither connects nor starts anything. The error is INVALID_ARGUMENT.
  static absl::StatusOr<std::unique_ptr<Client>> create(const ClientOptions &options);
  ~Client();

  /// Modules and responses may be of any size that the server allows.
  absl::StatusOr<v1::CompileResponse> compile(const v1::CompileRequest &request,
                                              const CompileCallOptions &options = {});
  absl::StatusOr<v1::GetCapabilitiesResponse> getCapabilities();
  absl::StatusOr<v1::GetCacheStatsResponse> getCacheStats();
  absl::StatusOr<v1::ClearCacheResponse> clearCache();

  /// Never starts or replaces a local daemon: without one it is UNAVAILABLE.
  absl::StatusOr<v1::GetStatusResponse> getStatus();

  /// Starts the local daemon ahead of the first call, unless it runs. INVALID_ARGUMENT if a server was named.
  absl::Status startDaemon();

  /// Makes the server finish its calls and exit. For the local daemon this waits until it is gone, and is false if
  /// none was running. A named server has only agreed to exit, which it does for callers on a Unix socket alone.
  absl::StatusOr<bool> stopServer();

  /// Where calls go, as `unix:PATH` or `HOST:PORT`.
  const std::string &getAddress() const;

private:
  explicit Client(std::unique_ptr<Connection> connection);

  std::unique_ptr<Connection> connection;
};

} // namespace kiln
