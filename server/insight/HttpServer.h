/// Serves a few fixed pages of plain text over HTTP, on threads of its own, until it is destroyed.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

struct mg_connection;
struct mg_context;

namespace kiln {

class HttpServer {
public:
  /// By path. Each is called on any thread, and an error is sent as 503 with its message.
  using Pages = std::map<std::string, std::function<absl::StatusOr<std::string>()>>;

  /// `address` is `HOST:PORT`, where port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<HttpServer>> start(const std::string &address, Pages pages);
  ~HttpServer();

  int getPort() const;

private:
  explicit HttpServer(Pages pages) : pages(std::move(pages)) {}

  static int answer(mg_connection *connection);

  const Pages pages;
  mg_context *context = nullptr;
};

} // namespace kiln
