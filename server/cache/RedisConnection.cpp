#include "server/cache/RedisConnection.h"

#include "support/LineFile.h"

#include <absl/strings/str_cat.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <climits>

namespace kiln {
namespace {

constexpr std::chrono::nanoseconds kTimePerByte(100);

absl::Status describeTlsError(const std::string &action) {
  const char *reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return absl::UnavailableError(absl::StrCat(action, ": ", reason ? reason : "it is unreadable, or was closed"));
}

} // namespace

absl::StatusOr<RedisRoute> RedisRoute::find(const RedisOptions &options) {
  const RedisAddress &address = options.address;
  addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo *found = nullptr;
  if (int error = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found))
    return absl::UnavailableError(absl::StrCat("cannot resolve ", address.host, ": ", gai_strerror(error)));
  RedisRoute route{.addresses = {found, freeaddrinfo}};
  if (!address.usesTls)
    return route;
  route.tls = {SSL_CTX_new(TLS_client_method()), SSL_CTX_free};
  SSL_CTX_set_verify(route.tls.get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_mode(route.tls.get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  if (!(options.caFile.empty() ? SSL_CTX_set_default_verify_paths(route.tls.get())
                               : SSL_CTX_load_verify_file(route.tls.get(), options.caFile.c_str())))
    return describeTlsError("cannot use the authorities in " + options.caFile);
  return route;
}

RedisConnection::RedisConnection(absl::Duration timeout)
    : timeout(timeout), tls(nullptr, SSL_free), reader(redisReaderCreate(), redisReaderFree) {}

absl::StatusOr<std::unique_ptr<RedisConnection>> RedisConnection::open(const RedisOptions &options,
                                                                       const RedisRoute &route) {
  std::unique_ptr<RedisConnection> connection(new RedisConnection(options.timeout));
  absl::Status status = connection->connect(*route.addresses);
  for (const addrinfo *next = route.addresses->ai_next; next && !status.ok(); next = next->ai_next)
    status = connection->connect(*next);
  if (status.ok() && route.tls)
    status = connection->shakeHands(*route.tls, options.address.host);
  if (status.ok())
    status = connection->logIn(options);
  if (!status.ok())
    return absl::UnavailableError(status.message());
  return connection;
}

absl::StatusOr<RedisReply> RedisConnection::call(const RedisCommand &command) {
  std::vector<const char *> words;
  std::vector<size_t> sizes;
  for (std::string_view word : command) {
    words.push_back(word.data());
    sizes.push_back(word.size());
  }
  char *formatted = nullptr;
  const auto size = redisFormatCommandArgv(&formatted, words.size(), words.data(), sizes.data());
  if (size < 0)
    return absl::ResourceExhaustedError("there is no memory for a command");
  std::unique_ptr<char, decltype(&redisFreeCommand)> owner(formatted, redisFreeCommand);

  startClock();
  for (size_t sent = 0; sent < static_cast<size_t>(size);) {
    absl::StatusOr<size_t> moved = transfer(formatted + sent, size - sent, /*isWrite=*/true);
    if (!moved.ok())
      return moved.status();
    sent += *moved;
  }
  void *parsed = nullptr;
  while (!parsed) {
    char bytes[65536];
    absl::StatusOr<size_t> moved = transfer(bytes, sizeof(bytes), /*isWrite=*/false);
    if (!moved.ok())
      return moved.status();
    if (redisReaderFeed(reader.get(), bytes, *moved) != REDIS_OK ||
        redisReaderGetReply(reader.get(), &parsed) != REDIS_OK)
      return absl::UnavailableError(absl::StrCat("its reply is not that of Redis: ", reader->errstr));
  }
  RedisReply reply(static_cast<redisReply *>(parsed), freeReplyObject);
  if (reply->type == REDIS_REPLY_ERROR)
    return absl::FailedPreconditionError(std::string(reply->str, reply->len));
  return reply;
}

bool RedisConnection::looksOpen() const {
  pollfd watched{.fd = socket.get(), .events = POLLRDHUP};
  return poll(&watched, 1, 0) == 0;
}

void RedisConnection::startClock() { deadline = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(timeout); }

absl::Status RedisConnection::connect(const addrinfo &address) {
  startClock();
  socket.reset(::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  int on = 1;
  if (!socket || setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
      (::connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS))
    return absl::ErrnoToStatus(errno, "cannot connect");
  if (absl::Status status = waitFor(POLLOUT); !status.ok())
    return status;
  int error = 0;
  socklen_t size = sizeof(error);
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error ? absl::ErrnoToStatus(error, "cannot connect") : absl::OkStatus();
}

absl::Status RedisConnection::shakeHands(SSL_CTX &context, const std::string &host) {
  tls.reset(SSL_new(&context));
  if (!tls || !SSL_set_fd(tls.get(), socket.get()) || !SSL_set1_host(tls.get(), host.c_str()) ||
      !SSL_set_tlsext_host_name(tls.get(), host.c_str()))
    return describeTlsError("cannot set up TLS");
  for (int result = 0; (result = SSL_connect(tls.get())) != 1;)
    if (absl::Status status = waitToRetry(result, /*isWrite=*/true); !status.ok())
      return status;
  return absl::OkStatus();
}

absl::Status RedisConnection::logIn(const RedisOptions &options) {
  const RedisAddress &address = options.address;
  std::string password = address.password;
  if (!options.passwordFile.empty()) {
    absl::StatusOr<std::string> saved = readSecretFile(options.passwordFile, "password file");
    if (!saved.ok())
      return saved.status();
    password = *std::move(saved);
  }
  // An unknown command's error would quote its arguments.
  if (absl::Status status = password.empty()
                                ? absl::OkStatus()
                                : call({"AUTH", address.user.empty() ? "default" : address.user, password}).status();
      !status.ok())
    return absl::IsFailedPrecondition(status) ? absl::UnavailableError("it does not accept the user or password")
                                              : status;
  return address.database ? call({"SELECT", std::to_string(address.database)}).status() : call({"PING"}).status();
}

absl::StatusOr<size_t> RedisConnection::transfer(char *bytes, size_t size, bool isWrite) {
  const int count = std::min<size_t>(size, INT_MAX);
  while (true) {
    int moved = 0;
    if (tls)
      moved = isWrite ? SSL_write(tls.get(), bytes, count) : SSL_read(tls.get(), bytes, count);
    else
      moved = isWrite ? send(socket.get(), bytes, count, MSG_NOSIGNAL) : recv(socket.get(), bytes, count, 0);
    if (moved > 0) {
      deadline += moved * kTimePerByte;
      return moved;
    }
    if (absl::Status status = waitToRetry(moved, isWrite); !status.ok())
      return status;
  }
}

absl::Status RedisConnection::waitToRetry(int result, bool isWrite) {
  if (!tls)
    return result < 0 && (errno == EAGAIN || errno == EINTR) ? waitFor(isWrite ? POLLOUT : POLLIN)
                                                             : absl::UnavailableError("it has closed the connection");
  int error = SSL_get_error(tls.get(), result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
    return waitFor(error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT);
  return describeTlsError("the TLS connection failed");
}

absl::Status RedisConnection::waitFor(short event) {
  while (true) {
    int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now()).count();
    pollfd watched{.fd = socket.get(), .events = event};
    // It is asked even after the deadline, which may have passed while this thread had no processor.
    if (poll(&watched, 1, std::clamp<int64_t>(left, 0, INT_MAX)) > 0)
      return absl::OkStatus();
    if (left <= 0)
      return absl::DeadlineExceededError("it did not answer within " + absl::FormatDuration(timeout));
  }
}

} // namespace kiln
