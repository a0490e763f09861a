#pragma once

#include "client/cli/CommandLine.h"
#include "client/cli/Console.h"
#include "client/cli/Json.h"

namespace kiln {

/// Makes `command` ask the server one thing and print the response: by `format`, or as it is with `--json`.
template <typename Response>
void setQuery(Command &command, absl::StatusOr<Response> (Client::*ask)(),
              std::string (*format)(const Response &, const Client &)) {
  auto json = std::make_shared<bool>(false);
  command.addFlag("--json", *json, "Print the reply as JSON");
  command.setAction([=](Client &client) {
    absl::StatusOr<Response> response = (client.*ask)();
    if (!response.ok())
      return reportError(response.status());
    return printOutput(*json ? formatJsonLine(*response) : format(*response, client));
  });
}

} // namespace kiln
