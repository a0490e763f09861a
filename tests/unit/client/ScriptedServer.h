#pragma once

#include "kiln/v1/admin_service.grpc.pb.h"
#include "kiln/v1/compiler_service.grpc.pb.h"

#include <absl/synchronization/mutex.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>

#include <deque>

namespace kiln {

/// A gRPC server in this process that records compile calls, and ends each as it was told to. Thread-safe.
class ScriptedServer final : v1::CompilerService::Service, v1::AdminService::Service {
public:
  using Step = std::function<grpc::Status(grpc::ServerContext &)>;

  struct Call {
    /// With all chunks of its module.
    v1::CompileRequest request;
    std::string authorization;
  };

  /// `address` is `unix:PATH` or `IP:PORT`, where port 0 picks a free one.
  explicit ScriptedServer(
      const std::string &address = "127.0.0.1:0",
      const std::shared_ptr<grpc::ServerCredentials> &credentials = grpc::InsecureServerCredentials());
  ~ScriptedServer() override;

  /// Adds a step for each of the next `count` compile calls. Once there are no more, calls succeed.
  void play(const Step &step, int count = 1);
  /// Ends a call as a server does that has logged it as `id-1`, with a hint to retry unless `pushback` is empty.
  static Step fail(grpc::StatusCode code, const std::string &pushback = "");

  std::vector<Call> getCalls();
  int getClears();

  std::string address;
  int port = 0;

private:
  grpc::Status answer(grpc::ServerContext &context, v1::CompileRequest request);

  grpc::Status Compile(grpc::ServerContext *context, const v1::CompileRequest *request, v1::CompileResponse *) override;
  grpc::Status
  CompileStream(grpc::ServerContext *context,
                grpc::ServerReaderWriter<v1::CompileStreamResponse, v1::CompileStreamRequest> *stream) override;
  /// Says that it removed 2 entries.
  grpc::Status ClearCache(grpc::ServerContext *, const v1::ClearCacheRequest *,
                          v1::ClearCacheResponse *response) override;

  absl::Mutex mutex;
  std::deque<Step> script ABSL_GUARDED_BY(mutex);
  std::vector<Call> calls ABSL_GUARDED_BY(mutex);
  int clears ABSL_GUARDED_BY(mutex) = 0;
  std::unique_ptr<grpc::Server> server;
};

} // namespace kiln
