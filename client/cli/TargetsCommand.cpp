#include "client/cli/Commands.h"
#include "client/cli/Query.h"
#include "client/cli/Text.h"
#include "client/runtime/ThisCpu.h"
#include "support/ByteSize.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

namespace kiln {
namespace {

std::string formatLimits(const v1::Limits &limits) {
  absl::Duration time = absl::Seconds(limits.job_time().seconds()) + absl::Nanoseconds(limits.job_time().nanos());
  return formatTable({
      {"LIMIT", "VALUE"},
      {"module", formatByteSize(limits.module_bytes())},
      {"nesting", absl::StrCat(limits.nesting())},
      {"targets a request", absl::StrCat(limits.targets())},
      {"time a job", absl::FormatDuration(time)},
      {"memory a job", formatByteSize(limits.job_memory_bytes())},
      {"diagnostics a result", absl::StrCat(limits.diagnostics())},
      {"result", formatByteSize(limits.result_bytes())},
      {"response", formatByteSize(limits.response_bytes())},
  });
}

/// A fault is a whole family's, so each is told once.
std::string formatFaults(const v1::GetCapabilitiesResponse &capabilities) {
  std::set<std::string> lines;
  for (const v1::TargetInfo &target : capabilities.targets()) {
    if (!target.fault().empty())
      lines.insert(escapeText(target.family() + " is out of order on this server: " + target.fault()) + '\n');
  }
  return absl::StrJoin(lines, "");
}

std::string formatTargets(const v1::GetCapabilitiesResponse &capabilities) {
  Table targets = {{"TARGET", "FAMILY", "SUBGROUP", "THREADS", "SHARED", "FEATURES", "MISSING", "STATE"}};
  for (const v1::TargetInfo &target : capabilities.targets()) {
    // A CPU has no blocks of threads.
    auto limit = [&](const std::string &text) { return target.family() == "cpu" ? "-" : text; };
    targets.push_back({target.name(), target.family(), limit(absl::StrCat(target.subgroup_size())),
                       limit(absl::StrCat(target.max_threads_per_block())),
                       limit(formatByteSize(target.max_shared_bytes())), absl::StrJoin(target.features(), ","),
                       absl::StrJoin(target.missing_components(), ","), target.fault().empty() ? "" : "out of order"});
  }
  std::string notes = "native is " + getNativeTarget() +
                      " here.\n"
                      "The limits of vulkan are those of the default profile; --vulkan-env sets others.\n";

  Table components = {{"COMPONENT", "VERSION"}};
  for (const v1::Component &component : capabilities.components()) {
    std::string version = component.version().empty() ? "present" : component.version();
    components.push_back({component.name(), component.available() ? version : "missing: " + component.remedy()});
  }
  return formatTable(targets) + '\n' + formatFaults(capabilities) + notes + '\n' + formatTable(components) + '\n' +
         formatLimits(capabilities.limits());
}

} // namespace

void addTargetsCommand(Command &program) {
  setQuery(program.addSubcommand("targets", "List the server's targets, toolchain and limits"),
           &Client::getCapabilities, formatTargets);
}

} // namespace kiln
