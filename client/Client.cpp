#include "client/Client.h"

#include "client/Connection.h"
#include "support/Units.h"

#include <google/protobuf/util/field_mask_util.h>
#include <grpcpp/client_context.h>

#include <algorithm>
#include <cstdlib>

namespace kiln {
namespace {

/// Also the largest module for the unary call, which saves a few messages but cannot be refused before it is sent.
constexpr size_t kChunkBytes = kMiB;

/// Long enough to clear a full cache. Only a server that hangs takes so long.
constexpr absl::Duration kAdminTimeout = absl::Minutes(2);

std::string getVariable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

v1::CompileStreamRequest makeStart(const v1::CompileRequest &request) {
  v1::CompileStreamRequest message;
  message.mutable_start()->set_module_bytes(request.module().size());
  // Every field, present and future, except the module, which is too large to copy.
  using google::protobuf::util::FieldMaskUtil;
  google::protobuf::FieldMask fields = FieldMaskUtil::GetFieldMaskForAllFields<v1::CompileRequest>();
  fields.mutable_paths()->erase(std::ranges::find(fields.paths(), "module"));
  v1::CompileRequest &rest = *message.mutable_start()->mutable_request();
  FieldMaskUtil::MergeMessageTo(request, fields, {}, &rest);
  const google::protobuf::Reflection &reflection = *v1::CompileRequest::GetReflection();
  reflection.MutableUnknownFields(&rest)->MergeFrom(reflection.GetUnknownFields(request));
  return message;
}

grpc::Status compileInStream(v1::CompilerService::Stub &stub, grpc::ClientContext &context,
                             const v1::CompileRequest &request, const CompileCallOptions &options,
                             v1::CompileResponse &response) {
  auto stream = stub.CompileStream(&context);
  // A write fails when the server has ended the call, and Finish says why.
  bool open = stream->Write(makeStart(request));
  for (size_t sent = 0; open && sent < request.module().size(); sent += kChunkBytes) {
    v1::CompileStreamRequest chunk;
    chunk.mutable_module_chunk()->assign(request.module(), sent, kChunkBytes);
    open = stream->Write(chunk);
  }
  stream->WritesDone();

  std::string bytes;
  for (v1::CompileStreamResponse message; stream->Read(&message);) {
    if (!message.has_progress())
      bytes += message.response_chunk();
    else if (options.onProgress)
      options.onProgress(message.progress());
  }
  grpc::Status status = stream->Finish();
  if (status.ok() && !response.ParseFromString(bytes))
    return {grpc::StatusCode::INTERNAL, "the server's response is damaged"};
  return status;
}

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> ask(Connection &connection, Connection::Start start, Stub Stubs::*service,
                             grpc::Status (Stub::*method)(grpc::ClientContext *, const Request &, Response *)) {
  Response response;
  absl::Status status =
      connection.call(start, absl::Now() + kAdminTimeout, [&](Stubs &stubs, grpc::ClientContext &context) {
        return (stubs.*service.*method)(&context, Request(), &response);
      });
  if (!status.ok())
    return status;
  return response;
}

} // namespace

ClientOptions ClientOptions::fromEnvironment() {
  ClientOptions options{.server = getVariable("KILN_SERVER"), .cacheDir = getVariable("KILN_CACHE_DIR")};
  if (!options.cacheDir.empty())
    return options;
  // The XDG specification says to ignore a relative path.
  if (std::string xdg = getVariable("XDG_CACHE_HOME"); xdg.starts_with('/'))
    options.cacheDir = xdg + "/kiln";
  else if (std::string home = getVariable("HOME"); !home.empty())
    options.cacheDir = home + "/.cache/kiln";
  return options;
}

absl::StatusOr<std::unique_ptr<Client>> Client::create(const ClientOptions &options) {
  absl::StatusOr<std::unique_ptr<Connection>> connection = Connection::create(options);
  if (!connection.ok())
    return connection.status();
  return std::unique_ptr<Client>(new Client(*std::move(connection)));
}

Client::Client(std::unique_ptr<Connection> connection) : connection(std::move(connection)) {}

Client::~Client() = default;

absl::StatusOr<v1::CompileResponse> Client::compile(const v1::CompileRequest &request,
                                                    const CompileCallOptions &options) {
  v1::CompileResponse response;
  absl::Status status =
      connection->call(Connection::Start::IfNeeded, options.deadline, [&](Stubs &stubs, grpc::ClientContext &context) {
        if (options.onProgress || request.module().size() > kChunkBytes)
          return compileInStream(stubs.compiler, context, request, options, response);
        return stubs.compiler.Compile(&context, request, &response);
      });
  if (!status.ok())
    return status;
  return response;
}

absl::StatusOr<v1::GetCapabilitiesResponse> Client::getCapabilities() {
  return ask(*connection, Connection::Start::IfNeeded, &Stubs::compiler, &v1::CompilerService::Stub::GetCapabilities);
}

absl::StatusOr<v1::GetCacheStatsResponse> Client::getCacheStats() {
  return ask(*connection, Connection::Start::IfNeeded, &Stubs::admin, &v1::AdminService::Stub::GetCacheStats);
}

absl::StatusOr<v1::ClearCacheResponse> Client::clearCache() {
  return ask(*connection, Connection::Start::IfNeeded, &Stubs::admin, &v1::AdminService::Stub::ClearCache);
}

absl::StatusOr<v1::GetStatusResponse> Client::getStatus() {
  return ask(*connection, Connection::Start::Never, &Stubs::admin, &v1::AdminService::Stub::GetStatus);
}

absl::Status Client::startDaemon() {
  if (const LocalDaemon *daemon = connection->getLocalDaemon())
    return daemon->ensureRunning();
  return absl::InvalidArgumentError("only the local daemon can be started, but the server " + getAddress() +
                                    " was named");
}

absl::StatusOr<bool> Client::stopServer() {
  if (const LocalDaemon *daemon = connection->getLocalDaemon())
    return daemon->stop();
  auto response = ask(*connection, Connection::Start::Never, &Stubs::admin, &v1::AdminService::Stub::Shutdown);
  if (!response.ok())
    return response.status();
  return true;
}

const std::string &Client::getAddress() const { return connection->getAddress(); }

} // namespace kiln
