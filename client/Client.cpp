#include "client/Client.h"

#include "client/Connection.h"
#include "support/Sha256.h"
#include "support/Units.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/util/field_mask_util.h>
#include <grpcpp/client_context.h>

#include <algorithm>

namespace kiln {
namespace {

/// Also the largest module for the unary call, which saves a few messages but cannot be refused before it is sent.
constexpr size_t kChunkBytes = kMiB;

/// Up to this size, sending a module costs about as much as the round trip that its digest adds to a miss.
constexpr size_t kDigestFirstBytes = 256 * kKiB;

/// Long enough to clear a full cache. Only a server that hangs takes so long.
constexpr absl::Duration kAdminTimeout = absl::Minutes(2);

/// Every field, present and future, except the module, which is too large to copy.
v1::CompileRequest copyWithoutModule(const v1::CompileRequest &request) {
  using google::protobuf::util::FieldMaskUtil;
  google::protobuf::FieldMask fields = FieldMaskUtil::GetFieldMaskForAllFields<v1::CompileRequest>();
  fields.mutable_paths()->erase(std::ranges::find(fields.paths(), "module"));
  v1::CompileRequest rest;
  FieldMaskUtil::MergeMessageTo(request, fields, {}, &rest);
  const google::protobuf::Reflection &reflection = *v1::CompileRequest::GetReflection();
  reflection.MutableUnknownFields(&rest)->MergeFrom(reflection.GetUnknownFields(request));
  return rest;
}

v1::CompileStreamRequest makeStart(const v1::CompileRequest &request) {
  v1::CompileStreamRequest message;
  message.mutable_start()->set_module_bytes(request.module().size());
  *message.mutable_start()->mutable_request() = copyWithoutModule(request);
  return message;
}

/// The same request with the module's digest in its place, if that is worth a try.
std::optional<v1::CompileRequest> abbreviate(const v1::CompileRequest &request) {
  if (request.module().size() <= kDigestFirstBytes || request.no_cache() || !request.module_sha256().empty())
    return std::nullopt;
  v1::CompileRequest brief = copyWithoutModule(request);
  Digest digest = sha256(request.module());
  brief.set_module_sha256(digest.data(), digest.size());
  return brief;
}

grpc::Status compileInStream(Exchange &exchange, const v1::CompileRequest &request, const CompileCallOptions &options,
                             v1::CompileResponse &response) {
  auto stream = exchange.compiler.CompileStream(exchange.startRpc());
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

grpc::Status send(Exchange &exchange, const v1::CompileRequest &request, const CompileCallOptions &options,
                  v1::CompileResponse &response) {
  if (options.onProgress || request.module().size() > kChunkBytes)
    return compileInStream(exchange, request, options, response);
  return exchange.compiler.Compile(exchange.startRpc(), request, &response);
}

template <typename Stub, typename Request, typename Response>
using Method = grpc::Status (Stub::*)(grpc::ClientContext *, const Request &, Response *);

template <typename Stub, typename Request, typename Response>
grpc::Status invoke(Exchange &exchange, Method<Stub, Request, Response> method, Response &response) {
  Stub &stub = std::get<Stub &>(std::tie(exchange.compiler, exchange.admin));
  return (stub.*method)(exchange.startRpc(), Request(), &response);
}

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> askAny(Connection &connection, Connection::Start start,
                                Method<Stub, Request, Response> method) {
  Response response;
  absl::Status status = connection.callAny(start, {.deadline = absl::Now() + kAdminTimeout},
                                           [&](Exchange &exchange) { return invoke(exchange, method, response); });
  if (!status.ok())
    return status;
  return response;
}

template <typename Stub, typename Request, typename Response>
std::vector<Reply<Response>> askEach(Connection &connection, Connection::Start start,
                                     Method<Stub, Request, Response> method) {
  std::map<std::string, Response> responses;
  auto ask = [&](Exchange &exchange) { return invoke(exchange, method, responses[exchange.server]); };
  std::vector<Reply<Response>> replies;
  for (const auto &[server, status] : connection.callEach(start, kAdminTimeout, ask))
    replies.push_back({server, status.ok() ? absl::StatusOr<Response>(responses[server]) : status});
  return replies;
}

/// OK if every server has done what was asked.
template <typename Response>
absl::Status joinErrors(const std::vector<Reply<Response>> &replies) {
  absl::Status first;
  std::vector<std::string> lines;
  for (const Reply<Response> &reply : replies) {
    first.Update(reply.response.status());
    if (!reply.response.ok())
      lines.push_back(describeError(reply.server, reply.response.status()));
  }
  if (first.ok() || replies.size() == 1)
    return first;
  return {first.code(), absl::StrCat("only ", replies.size() - lines.size(), " of ", replies.size(),
                                     " servers did it\n", absl::StrJoin(lines, "\n"))};
}

} // namespace

std::string describeError(const std::string &server, const absl::Status &error) {
  return absl::StrCat(absl::StrContains(error.message(), server) ? "" : server + ": ", error.message());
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
  const std::optional<v1::CompileRequest> brief = abbreviate(request);
  // The module goes to the server that lacked it, so that the next digest finds it there.
  absl::Status status = connection->callAny(Connection::Start::IfNeeded, options, [&](Exchange &exchange) {
    grpc::Status result = send(exchange, brief ? *brief : request, options, response);
    return brief && result.error_code() == grpc::StatusCode::NOT_FOUND ? send(exchange, request, options, response)
                                                                       : result;
  });
  if (!status.ok())
    return status;
  return response;
}

absl::StatusOr<v1::GetCapabilitiesResponse> Client::getCapabilities() {
  return askAny(*connection, Connection::Start::IfNeeded, &v1::CompilerService::Stub::GetCapabilities);
}

absl::StatusOr<v1::GetStatusResponse> Client::getStatus() {
  return askAny(*connection, Connection::Start::Never, &v1::AdminService::Stub::GetStatus);
}

std::vector<Reply<v1::GetStatusResponse>> Client::getEveryStatus() {
  return askEach(*connection, Connection::Start::Never, &v1::AdminService::Stub::GetStatus);
}

absl::StatusOr<v1::GetCacheStatsResponse> Client::getCacheStats() {
  return askAny(*connection, Connection::Start::IfNeeded, &v1::AdminService::Stub::GetCacheStats);
}

std::vector<Reply<v1::GetCacheStatsResponse>> Client::getEveryCacheStats() {
  return askEach(*connection, Connection::Start::IfNeeded, &v1::AdminService::Stub::GetCacheStats);
}

absl::StatusOr<v1::ClearCacheResponse> Client::clearCache() {
  auto replies = askEach(*connection, Connection::Start::IfNeeded, &v1::AdminService::Stub::ClearCache);
  if (absl::Status status = joinErrors(replies); !status.ok())
    return status;
  v1::ClearCacheResponse sum;
  for (const auto &reply : replies) {
    sum.set_entries(sum.entries() + reply.response->entries());
    sum.set_bytes(sum.bytes() + reply.response->bytes());
    sum.set_shared_entries(sum.shared_entries() + reply.response->shared_entries());
  }
  return sum;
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
  absl::Status status = joinErrors(askEach(*connection, Connection::Start::Never, &v1::AdminService::Stub::Shutdown));
  if (!status.ok())
    return status;
  return true;
}

const std::string &Client::getAddress() const { return connection->getAddress(); }

} // namespace kiln
