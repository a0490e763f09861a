#include "tests/unit/client/ScriptedServer.h"

#include <grpcpp/server_builder.h>

namespace kiln {

ScriptedServer::ScriptedServer(const std::string &address, const std::shared_ptr<grpc::ServerCredentials> &credentials)
    : address(address) {
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, credentials, &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.RegisterService(static_cast<v1::CompilerService::Service *>(this));
  builder.RegisterService(static_cast<v1::AdminService::Service *>(this));
  server = builder.BuildAndStart();
  if (address.ends_with(":0"))
    this->address.replace(address.size() - 1, 1, std::to_string(port));
}

// Without a deadline it would wait for idle clients to notice.
ScriptedServer::~ScriptedServer() { server->Shutdown(std::chrono::system_clock::now()); }

void ScriptedServer::play(const Step &step, int count) {
  absl::MutexLock lock(&mutex);
  script.insert(script.end(), count, step);
}

ScriptedServer::Step ScriptedServer::fail(grpc::StatusCode code, const std::string &pushback) {
  return [=](grpc::ServerContext &context) {
    context.AddTrailingMetadata("kiln-request-id", "id-1");
    if (!pushback.empty())
      context.AddTrailingMetadata("grpc-retry-pushback-ms", pushback);
    return grpc::Status(code, "as scripted");
  };
}

std::vector<ScriptedServer::Call> ScriptedServer::getCalls() {
  absl::MutexLock lock(&mutex);
  return calls;
}

int ScriptedServer::getClears() {
  absl::MutexLock lock(&mutex);
  return clears;
}

grpc::Status ScriptedServer::answer(grpc::ServerContext &context, v1::CompileRequest request) {
  absl::MutexLock lock(&mutex);
  Call &call = calls.emplace_back(Call{.request = std::move(request)});
  if (auto found = context.client_metadata().find("authorization"); found != context.client_metadata().end())
    call.authorization.assign(found->second.begin(), found->second.end());
  if (script.empty())
    return grpc::Status::OK;
  Step step = std::move(script.front());
  script.pop_front();
  return step(context);
}

grpc::Status ScriptedServer::Compile(grpc::ServerContext *context, const v1::CompileRequest *request,
                                     v1::CompileResponse *) {
  return answer(*context, *request);
}

grpc::Status
ScriptedServer::CompileStream(grpc::ServerContext *context,
                              grpc::ServerReaderWriter<v1::CompileStreamResponse, v1::CompileStreamRequest> *stream) {
  v1::CompileRequest request;
  for (v1::CompileStreamRequest message; stream->Read(&message);) {
    if (message.has_start())
      request = message.start().request();
    request.mutable_module()->append(message.module_chunk());
  }
  return answer(*context, std::move(request));
}

grpc::Status ScriptedServer::ClearCache(grpc::ServerContext *, const v1::ClearCacheRequest *,
                                        v1::ClearCacheResponse *response) {
  absl::MutexLock lock(&mutex);
  ++clears;
  response->set_entries(2);
  return grpc::Status::OK;
}

} // namespace kiln
