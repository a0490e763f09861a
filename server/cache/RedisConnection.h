/// One connection to Redis, for one thread at a time. hiredis reads and writes the protocol. The socket is ours,
/// because hiredis has TLS only from version 1, and no deadline for a whole command in any.
#pragma once

#include "server/cache/RedisAddress.h"
#include "support/FileDescriptor.h"

#include <absl/time/time.h>
#include <hiredis/hiredis.h>
#include <netdb.h>
#include <openssl/types.h>

#include <chrono>
#include <memory>
#include <vector>

namespace kiln {

struct RedisOptions {
  RedisAddress address;
  /// Read for each new connection, in place of the address's password.
  std::string passwordFile = {};
  /// The authorities to trust, in place of the system's.
  std::string caFile = {};
  /// For connecting, and for each command, which gets one more second for every 10 MB that it moves.
  absl::Duration timeout = absl::Milliseconds(500);
};

using RedisReply = std::unique_ptr<redisReply, decltype(&freeReplyObject)>;
using RedisCommand = std::vector<std::string_view>;

/// What is slow to prepare for a connection, and can be shared by many: addresses and authorities.
struct RedisRoute {
  /// It may wait for a name server without a limit.
  static absl::StatusOr<RedisRoute> find(const RedisOptions &options);

  std::shared_ptr<addrinfo> addresses;
  /// Null without TLS.
  std::shared_ptr<SSL_CTX> tls;
};

class RedisConnection {
public:
  /// Connects, authenticates and selects the database.
  static absl::StatusOr<std::unique_ptr<RedisConnection>> open(const RedisOptions &options, const RedisRoute &route);

  /// FAILED_PRECONDITION is the server's own refusal. After any other error the connection is of no more use.
  absl::StatusOr<RedisReply> call(const RedisCommand &command);

  /// False if the server has closed it.
  bool looksOpen() const;

private:
  explicit RedisConnection(absl::Duration timeout);

  void startClock();
  absl::Status connect(const addrinfo &address);
  absl::Status shakeHands(SSL_CTX &context, const std::string &host);
  absl::Status logIn(const RedisOptions &options);
  /// Moves at least one byte, and says how many.
  absl::StatusOr<size_t> transfer(char *bytes, size_t size, bool isWrite);
  /// Waits until a call that has failed with `result` can be made again.
  absl::Status waitToRetry(int result, bool isWrite);
  absl::Status waitFor(short event);

  const absl::Duration timeout;
  std::chrono::steady_clock::time_point deadline;
  FileDescriptor socket;
  std::unique_ptr<SSL, void (*)(SSL *)> tls;
  std::unique_ptr<redisReader, void (*)(redisReader *)> reader;
};

} // namespace kiln
