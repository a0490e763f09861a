#include "client/cli/Commands.h"
#include "client/cli/Query.h"
#include "client/cli/Text.h"

#include <absl/strings/str_cat.h>

namespace kiln {
namespace {

std::string formatStatus(const v1::GetStatusResponse &status, const Client &client) {
  return formatTable({
      {"server", client.getAddress()},
      {"version", status.version()},
      {"process", absl::StrCat(status.pid())},
      {"uptime", absl::FormatDuration(absl::Seconds(status.uptime().seconds()))},
      {"workers",
       absl::StrCat(status.running_jobs(), " of ", status.workers(), " busy, ", status.queued_jobs(), " jobs queued")},
      {"requests", absl::StrCat(status.requests())},
      {"jobs", absl::StrCat(status.jobs_started(), " started, ", status.jobs_joined(), " joined, ",
                            status.jobs_failed(), " crashed or reached a limit")},
  });
}

} // namespace

void addStatusCommand(Command &program) {
  setQuery(program.addSubcommand("status", "Show what the server is doing"), &Client::getStatus, formatStatus);
}

} // namespace kiln
