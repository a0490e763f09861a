#include "server/insight/HttpServer.h"

#include <absl/strings/str_cat.h>
#include <civetweb.h>

namespace kiln {

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::start(const std::string &address, Pages pages) {
  std::unique_ptr<HttpServer> server(new HttpServer(std::move(pages)));
  mg_callbacks callbacks = {};
  // It answers every request, so CivetWeb's own handlers, of files and scripts, never run.
  callbacks.begin_request = answer;
  const char *options[] = {"listening_ports",    address.c_str(), "num_threads", "8",
                           "request_timeout_ms", "3000",          nullptr};
  mg_init_library(0);
  server->context = mg_start(&callbacks, server.get(), options);
  if (!server->context)
    return absl::UnavailableError("cannot serve metrics on " + address +
                                  "; it may be in use, or not one that this user can take");
  return server;
}

HttpServer::~HttpServer() {
  mg_stop(context);
  mg_exit_library();
}

int HttpServer::getPort() const {
  mg_server_port port = {};
  mg_get_server_ports(context, 1, &port);
  return port.port;
}

int HttpServer::answer(mg_connection *connection) {
  const mg_request_info &request = *mg_get_request_info(connection);
  const Pages &pages = static_cast<HttpServer *>(request.user_data)->pages;
  const std::string method = request.request_method;
  auto reply = [&](int code, const std::string &body) {
    std::string head =
        absl::StrCat("HTTP/1.1 ", code, " ", mg_get_response_code_text(connection, code),
                     "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: ", body.size(),
                     "\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n");
    std::string all = method == "HEAD" ? head : head + body;
    mg_write(connection, all.data(), all.size());
    return code;
  };

  auto page = pages.find(request.local_uri ? request.local_uri : "");
  if (page == pages.end())
    return reply(404, "no such page\n");
  if (method != "GET" && method != "HEAD")
    return reply(405, "only GET and HEAD are allowed\n");
  absl::StatusOr<std::string> body = page->second();
  return body.ok() ? reply(200, *body) : reply(503, absl::StrCat(body.status().message(), "\n"));
}

} // namespace kiln
