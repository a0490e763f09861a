#include "client/cli/Commands.h"
#include "client/cli/Query.h"
#include "client/cli/Text.h"
#include "client/runtime/ThisCpu.h"
#include "support/ByteSize.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace kiln {
namespace {

std::string formatTargets(const v1::GetCapabilitiesResponse &capabilities, const Client &) {
  Table targets = {{"TARGET", "FAMILY", "SUBGROUP", "THREADS", "SHARED", "FEATURES", "MISSING"}};
  for (const v1::TargetInfo &target : capabilities.targets()) {
    // A CPU has no blocks of threads.
    auto limit = [&](const std::string &text) { return target.family() == "cpu" ? "-" : text; };
    targets.push_back({target.name(), target.family(), limit(absl::StrCat(target.subgroup_size())),
                       limit(absl::StrCat(target.max_threads_per_block())),
                       limit(formatByteSize(target.max_shared_bytes())), absl::StrJoin(target.features(), ","),
                       absl::StrJoin(target.missing_components(), ",")});
  }
  std::string notes = "native is " + getNativeTarget() +
                      " here.\n"
                      "The limits of vulkan are those of the default profile; --vulkan-env sets others.\n";

  Table components = {{"COMPONENT", "VERSION"}};
  for (const v1::Component &component : capabilities.components()) {
    std::string version = component.version().empty() ? "present" : component.version();
    components.push_back({component.name(), component.available() ? version : "missing: " + component.remedy()});
  }
  return formatTable(targets) + '\n' + notes + '\n' + formatTable(components);
}

} // namespace

void addTargetsCommand(Command &program) {
  setQuery(program.addSubcommand("targets", "List the server's targets and toolchain"), &Client::getCapabilities,
           formatTargets);
}

} // namespace kiln
