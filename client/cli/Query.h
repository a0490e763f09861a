#pragma once

#include "client/cli/CommandLine.h"
#include "client/cli/Console.h"
#include "client/cli/Json.h"

namespace kiln {

/// Makes `command` ask one thing and print the response: by `format`, or as it is with `--json`.
template <typename Response>
void setQuery(Command &command, absl::StatusOr<Response> (Client::*ask)(), std::string (*format)(const Response &)) {
  auto json = std::make_shared<bool>(false);
  command.addFlag("--json", *json, "Print the reply as JSON");
  command.setAction([=](Client &client) {
    absl::StatusOr<Response> response = (client.*ask)();
    if (!response.ok())
      return reportError(response.status());
    return printOutput(*json ? formatJsonLine(*response) : format(*response));
  });
}

/// The same for a question to every server. Each reply is printed with its server's name.
template <typename Response>
void setQuery(Command &command, std::vector<Reply<Response>> (Client::*ask)(),
              std::string (*format)(const Response &, const std::string &server)) {
  auto json = std::make_shared<bool>(false);
  command.addFlag("--json", *json, "Print each server's reply as one line of JSON");
  command.setAction([=](Client &client) {
    ExitStatus status = ExitStatus::Done;
    const char *gap = "";
    for (const auto &[server, response] : (client.*ask)()) {
      if (!response.ok()) {
        // The local daemon's errors are clear without the path of its socket.
        std::string message = server == client.getAddress() ? std::string(response.status().message())
                                                            : describeError(server, response.status());
        status = std::max(status, reportError({response.status().code(), message}));
      } else {
        status = std::max(status, printOutput(*json ? formatReply(*response, server)
                                                    : std::exchange(gap, "\n") + format(*response, server)));
      }
    }
    return status;
  });
}

} // namespace kiln
