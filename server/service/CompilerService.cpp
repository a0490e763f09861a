#include "server/service/CompilerService.h"

#include "kiln/v1/compiler_service.grpc.pb.h"
#include "server/service/Capabilities.h"
#include "server/service/Plan.h"
#include "server/service/RequestLog.h"

#include <absl/strings/str_cat.h>

namespace kiln {
namespace {

using Stream = grpc::ServerReaderWriter<v1::CompileStreamResponse, v1::CompileStreamRequest>;

constexpr size_t kChunkBytes = 1 * kMiB;

absl::Status checkCallerIsThere(const grpc::ServerContext &context) {
  if (!context.IsCancelled())
    return absl::OkStatus();
  return std::chrono::system_clock::now() >= context.deadline()
             ? absl::DeadlineExceededError("the caller's deadline has passed")
             : absl::CancelledError("the caller has gone");
}

/// Appends the stream's chunks to the part that came with `start`.
absl::Status receiveModule(const grpc::ServerContext &context, Stream &stream, uint64_t size, std::string &module) {
  // Pages that are reserved take no memory until they are written.
  module.reserve(size);
  v1::CompileStreamRequest message;
  uint64_t received = module.size();
  while (received <= size && stream.Read(&message)) {
    if (!message.has_module_chunk())
      return absl::InvalidArgumentError("after `start`, a stream may carry only `module_chunk`s");
    received += message.module_chunk().size();
    if (received <= size)
      module += message.module_chunk();
  }
  if (absl::Status status = checkCallerIsThere(context); !status.ok() || received == size)
    return status;
  return absl::InvalidArgumentError(absl::StrCat("the stream announced a module of ", size, " bytes, but carried ",
                                                 received > size ? "more" : absl::StrCat(received)));
}

absl::Status sendResponse(Stream &stream, const std::string &bytes) {
  v1::CompileStreamResponse message;
  for (size_t sent = 0; sent < bytes.size(); sent += kChunkBytes) {
    message.mutable_response_chunk()->assign(bytes, sent, kChunkBytes);
    // The last chunk travels with the status.
    if (sent + kChunkBytes >= bytes.size())
      stream.WriteLast(message, {});
    else if (!stream.Write(message))
      return absl::CancelledError("the caller has gone");
  }
  return absl::OkStatus();
}

class CompilerService final : public v1::CompilerService::Service {
public:
  explicit CompilerService(ServerParts &parts) : parts(parts) {}

  grpc::Status Compile(grpc::ServerContext *context, const v1::CompileRequest *request,
                       v1::CompileResponse *response) override {
    RequestRecord record{.peer = context->peer()};
    absl::StatusOr<Request> resolved = admit(*request, request->module().size(), record);
    Caller caller{.checkStillWaiting = [&] { return checkCallerIsThere(*context); }};
    absl::StatusOr<v1::CompileResponse> answer =
        resolved.ok() ? compileModule(parts.scheduler, *resolved, request->module(), caller) : resolved.status();
    conclude(record, answer);
    if (!answer.ok())
      return toGrpc(answer.status());
    *response = *std::move(answer);
    return grpc::Status::OK;
  }

  grpc::Status CompileStream(grpc::ServerContext *context, Stream *stream) override {
    RequestRecord record{.peer = context->peer()};
    absl::StatusOr<v1::CompileResponse> answer = compileFromStream(*context, *stream, record);
    conclude(record, answer);
    if (!answer.ok())
      return toGrpc(answer.status());
    // A slow reader then holds one copy of the reply, not two.
    std::string bytes = v1::CompileResponse(*std::move(answer)).SerializeAsString();
    return toGrpc(sendResponse(*stream, bytes));
  }

  grpc::Status GetCapabilities(grpc::ServerContext * /*context*/, const v1::GetCapabilitiesRequest * /*request*/,
                               v1::GetCapabilitiesResponse *response) override {
    *response = describeCapabilities(parts.pool, parts.maxModuleBytes);
    return grpc::Status::OK;
  }

private:
  /// All that can be decided without the module.
  absl::StatusOr<Request> admit(const v1::CompileRequest &request, uint64_t moduleBytes, RequestRecord &record) const {
    record.fileName = request.file_name();
    record.moduleBytes = moduleBytes;
    if (parts.lifecycle.isStopping())
      return absl::UnavailableError("the server is shutting down");
    if (absl::Status status = checkModuleSize(moduleBytes, parts.maxModuleBytes); !status.ok())
      return status;
    return resolveRequest(request);
  }

  absl::StatusOr<v1::CompileResponse> compileFromStream(const grpc::ServerContext &context, Stream &stream,
                                                        RequestRecord &record) {
    v1::CompileStreamRequest first;
    if (!stream.Read(&first) || !first.has_start())
      return absl::InvalidArgumentError("a stream must open with `start`");
    v1::CompileStreamRequest::Start &start = *first.mutable_start();
    absl::StatusOr<Request> request = admit(start.request(), start.module_bytes(), record);
    if (!request.ok())
      return request.status();
    std::string module = std::move(*start.mutable_request()->mutable_module());
    if (absl::Status status = receiveModule(context, stream, start.module_bytes(), module); !status.ok())
      return status;

    auto sendProgress = [&](const std::string &target, const std::string &stage) {
      v1::CompileStreamResponse message;
      message.mutable_progress()->set_target(target);
      message.mutable_progress()->set_stage(stage);
      stream.Write(message);
    };
    return compileModule(
        parts.scheduler, *request, std::move(module),
        {.checkStillWaiting = [&] { return checkCallerIsThere(context); }, .onProgress = sendProgress});
  }

  void conclude(const RequestRecord &record, absl::StatusOr<v1::CompileResponse> &answer) {
    if (answer.ok())
      answer->set_request_id(record.id);
    logRequest(record, answer);
    ++parts.requests;
  }

  ServerParts &parts;
};

} // namespace

std::unique_ptr<grpc::Service> createCompilerService(ServerParts &parts) {
  return std::make_unique<CompilerService>(parts);
}

} // namespace kiln
