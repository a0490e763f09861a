#include "client/Connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

namespace kiln {
namespace {

/// The waits before each new attempt on the local daemon. The first covers a daemon that is gone, and the others one
/// that still listens but is on its way out.
constexpr absl::Duration kRetryDelays[] = {absl::ZeroDuration(), absl::Milliseconds(10), absl::Milliseconds(50),
                                           absl::Milliseconds(250), absl::Seconds(1)};

bool isAddress(absl::string_view address) {
  if (absl::ConsumePrefix(&address, "unix:"))
    return !address.empty();
  size_t colon = address.rfind(':');
  uint32_t port = 0;
  return colon != absl::string_view::npos && colon > 0 && !absl::StrContains(address, '/') &&
         absl::SimpleAtoi(address.substr(colon + 1), &port) && port > 0 && port <= UINT16_MAX;
}

/// gRPC reads an address as a URI, in which `%`, `?` and `#` mean something, and in which a host may pass for a scheme.
std::string toUri(absl::string_view address) {
  std::string uri = absl::ConsumePrefix(&address, "unix:") ? "unix:" : "dns:///";
  for (unsigned char byte : address) {
    if (absl::ascii_isalnum(byte) || absl::StrContains("/.:_-", static_cast<char>(byte)))
      uri += static_cast<char>(byte);
    else
      absl::StrAppendFormat(&uri, "%%%02X", byte);
  }
  return uri;
}

/// A server that stops under a call ends it with any of these, depending on how far the call had come.
bool isCutOff(const absl::Status &status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) || absl::IsUnknown(status);
}

} // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::create(const ClientOptions &options) {
  if (!options.server.empty()) {
    if (!isAddress(options.server))
      return absl::InvalidArgumentError("the server '" + options.server + "' is neither unix:PATH nor HOST:PORT");
    return std::unique_ptr<Connection>(new Connection(options.server, std::nullopt, options.connectTimeout));
  }
  absl::StatusOr<LocalDaemon> daemon = LocalDaemon::locate(options.cacheDir, options.daemonProgram);
  if (!daemon.ok())
    return daemon.status();
  return std::unique_ptr<Connection>(new Connection(daemon->getAddress(), *daemon, options.connectTimeout));
}

Connection::Connection(std::string address, std::optional<LocalDaemon> daemon, absl::Duration connectTimeout)
    : address(std::move(address)), daemon(std::move(daemon)), connectTimeout(connectTimeout) {}

absl::Status Connection::call(Start start, absl::Time deadline, Attempt attempt) {
  if (daemon && start == Start::IfNeeded)
    return callDaemon(deadline, attempt);
  if (absl::Status running = daemon ? daemon->checkRunning() : absl::OkStatus(); !running.ok())
    return running;
  return callOnce(deadline, attempt);
}

absl::Status Connection::callDaemon(absl::Time deadline, Attempt attempt) {
  if (!daemon->looksCurrent()) {
    if (absl::Status started = daemon->ensureRunning(); !started.ok())
      return started;
  }
  absl::Status status = callOnce(deadline, attempt);
  for (absl::Duration delay : kRetryDelays) {
    if (!isCutOff(status))
      break;
    absl::SleepFor(std::min(delay, deadline - absl::Now()));
    if (absl::Status started = daemon->ensureRunning(); !started.ok())
      return started;
    status = callOnce(deadline, attempt);
  }
  return status;
}

absl::Status Connection::callOnce(absl::Time deadline, Attempt attempt) {
  grpc::ClientContext context;
  if (deadline != absl::InfiniteFuture())
    context.set_deadline(absl::ToChronoTime(deadline));
  std::shared_ptr<Stubs> used = getStubs();
  grpc::Status result = attempt(*used, context);

  absl::Status status(static_cast<absl::StatusCode>(result.error_code()), result.error_message());
  if (!isCutOff(status))
    return status;
  // A channel that has failed waits ever longer before it connects again. A new one does so at once.
  if (absl::MutexLock lock(&mutex); stubs == used)
    stubs.reset();
  const std::string &cause = result.error_message();
  // Such a message repeats the address in several forms, and ends with what the system said.
  if (size_t last = cause.rfind(": "); cause.starts_with("failed to connect") && last != std::string::npos)
    return absl::UnavailableError("cannot reach " + address + cause.substr(last));
  return absl::UnavailableError("no answer from " + address + ": " + cause);
}

std::shared_ptr<Stubs> Connection::getStubs() {
  absl::MutexLock lock(&mutex);
  if (stubs)
    return stubs;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Channels otherwise share their connections, and with them the wait after a failure.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, static_cast<int>(absl::ToInt64Milliseconds(connectTimeout)));
  arguments.SetInt(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS, static_cast<int>(absl::ToInt64Milliseconds(connectTimeout)));
  stubs =
      std::make_shared<Stubs>(grpc::CreateCustomChannel(toUri(address), grpc::InsecureChannelCredentials(), arguments));
  return stubs;
}

} // namespace kiln
