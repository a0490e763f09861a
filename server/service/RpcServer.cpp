#include "server/service/RpcServer.h"

#include "server/service/AdminService.h"
#include "server/service/CompilerService.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/server_interceptor.h>

namespace kiln {
namespace {

namespace interception = grpc::experimental;

/// Room in a message for the rest of a request. It also lets a module just past the limit get Kiln's own error.
constexpr uint64_t kRequestOverheadBytes = 2 * kMiB;

constexpr int kKeepaliveMilliseconds = 30'000;

/// gRPC's own shutdown waits for health watchers and idle connections, so it gets only the time to say goodbye.
constexpr std::chrono::milliseconds kGoodbyeTime(250);

/// Unlike a handler, an interceptor lives until the reply has been sent.
class CallGuard final : public interception::Interceptor {
public:
  explicit CallGuard(Lifecycle &lifecycle) : call(lifecycle) {}

  void Intercept(interception::InterceptorBatchMethods *methods) override { methods->Proceed(); }

private:
  Lifecycle::Call call;
};

class CallGuardFactory final : public interception::ServerInterceptorFactoryInterface {
public:
  explicit CallGuardFactory(Lifecycle &lifecycle) : lifecycle(lifecycle) {}

  interception::Interceptor *CreateServerInterceptor(interception::ServerRpcInfo *call) override {
    return std::string_view(call->method()).starts_with("/kiln.") ? new CallGuard(lifecycle) : nullptr;
  }

private:
  Lifecycle &lifecycle;
};

} // namespace

RpcServer::RpcServer(ServerParts &parts)
    : lifecycle(parts.lifecycle), compiler(createCompilerService(parts)), admin(createAdminService(parts)) {}

RpcServer::~RpcServer() = default;

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::start(const RpcOptions &options, ServerParts &parts) {
  const ListenAddress &address = options.address;
  if (absl::Status status = address.checkFree(); !status.ok())
    return status;
  std::unique_ptr<RpcServer> rpc(new RpcServer(parts));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address.getGrpcAddress(), options.credentials, &port);
  builder.RegisterService(rpc->compiler.get());
  builder.RegisterService(rpc->admin.get());
  builder.SetMaxReceiveMessageSize(static_cast<int>(parts.maxModuleBytes + kRequestOverheadBytes));
  // Otherwise a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Otherwise a client's keepalive pings would end its long compile.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  if (!address.isUnix()) {
    // A host that vanishes would otherwise keep its jobs running, and its place among the modules being received.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMilliseconds);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               static_cast<int>(absl::ToInt64Milliseconds(options.connectionAge)));
  }
  // Threads beyond this many end with their call, and starting one costs as much as a hit.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  std::vector<std::unique_ptr<interception::ServerInterceptorFactoryInterface>> interceptors;
  interceptors.push_back(std::make_unique<CallGuardFactory>(parts.lifecycle));
  builder.experimental().SetInterceptorCreators(std::move(interceptors));

  rpc->server = builder.BuildAndStart();
  if (!rpc->server)
    return absl::UnavailableError("cannot listen on " + address.getGrpcAddress() +
                                  "; it may be in use, or not one that this user can take");
  for (const char *service : {"kiln.v1.CompilerService", "kiln.v1.AdminService"})
    rpc->server->GetHealthCheckService()->SetServingStatus(service, true);
  rpc->address = address.describe(port);
  return rpc;
}

void RpcServer::drain(absl::Duration patience) {
  server->GetHealthCheckService()->Shutdown();
  if (!lifecycle.waitForCalls(patience))
    writeLog(LogLevel::Warning, "cancelling the calls that have not ended",
             {{"after", absl::FormatDuration(patience)}});
  server->Shutdown(std::chrono::system_clock::now() + kGoodbyeTime);
}

} // namespace kiln
