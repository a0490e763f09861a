#include "client/cli/Commands.h"
#include "client/cli/Query.h"
#include "client/cli/Text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

namespace kiln {
namespace {

std::string formatJobs(const v1::GetStatusResponse &status) {
  auto orDash = [](const std::string &text) { return text.empty() ? "-" : text; };
  Table rows = {{"TARGET", "STAGE", "TIME", "TENANT", "REQUEST", "FILE"}};
  for (const v1::RunningJob &job : status.jobs()) {
    absl::Duration time = absl::Seconds(job.time().seconds()) + absl::Nanoseconds(job.time().nanos());
    rows.push_back({orDash(job.target()), orDash(job.stage()), absl::StrFormat("%.1f s", absl::ToDoubleSeconds(time)),
                    orDash(job.tenant()), job.request_id(), orDash(job.file_name())});
  }
  return status.jobs().empty() ? "" : '\n' + formatTable(rows);
}

std::string formatStatus(const v1::GetStatusResponse &status, const std::string &server) {
  std::string counts = formatTable({
      {"server", server},
      {"version", status.version()},
      {"process", absl::StrCat(status.pid())},
      {"uptime", absl::FormatDuration(absl::Seconds(status.uptime().seconds()))},
      {"workers", absl::StrCat(status.running_jobs(), " of ", status.workers(), " busy")},
      {"queue", absl::StrCat(status.queued_jobs(), " of ", status.queue_capacity(), " jobs")},
      {"requests", absl::StrCat(status.requests(), " ended, ", status.requests_turned_away(), " turned away")},
      {"jobs", absl::StrCat(status.jobs_started(), " started, ", status.jobs_joined(), " joined, ",
                            status.jobs_failed(), " crashed or reached a limit")},
  });
  return counts + formatJobs(status);
}

} // namespace

void addStatusCommand(Command &program) {
  setQuery(program.addSubcommand("status", "Show what the server is doing"), &Client::getEveryStatus, formatStatus);
}

} // namespace kiln
