#include "client/runtime/Context.h"
#include "client/runtime/Library.h"
#include "client/runtime/Npy.h"
#include "tests/bench/Commands.h"

#include <absl/strings/str_cat.h>

#include <sys/resource.h>

#include <fstream>
#include <iostream>

namespace fs = std::filesystem;

namespace kiln {
namespace {

long countPageFaults() {
  rusage usage = {};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

absl::StatusOr<std::vector<DeviceValue>> uploadFiles(Context &context, const kiln_entry &entry,
                                                     std::span<char *const> paths) {
  std::vector<HostArray> inputs;
  for (const char *path : paths) {
    absl::StatusOr<HostArray> input = readNpyFile(path);
    if (!input.ok())
      return input.status();
    inputs.push_back(*std::move(input));
  }
  return context.upload(entry, inputs);
}

absl::Status writeResults(const absl::StatusOr<std::vector<DeviceValue>> &results, const fs::path &folder) {
  if (!results.ok())
    return results.status();
  for (size_t i = 0; i < results->size(); ++i) {
    absl::StatusOr<HostArray> result = (*results)[i].download();
    if (!result.ok())
      return result.status();
    fs::path path = folder / absl::StrCat("result", i, ".npy");
    if (!(std::ofstream(path) << formatNpy(*result) << std::flush))
      return absl::InternalError("cannot write " + path.string());
  }
  return absl::OkStatus();
}

absl::Status timeCalls(Context &context, const kiln_entry &entry, std::span<const DeviceValue> arguments) {
  for (std::string line; std::getline(std::cin, line);) {
    absl::StatusOr<std::vector<DeviceValue>> results;
    long faults = countPageFaults();
    absl::StatusOr<absl::Duration> time =
        context.getDevice().time([&] { return (results = context.call(entry, arguments)).status(); });
    if (!time.ok())
      return time.status();
    std::cout << absl::ToDoubleSeconds(*time) << ' ' << countPageFaults() - faults << '\n' << std::flush;
  }
  return absl::OkStatus();
}

} // namespace

absl::Status serveCalls(const fs::path &library, std::span<char *const> inputs) {
  absl::StatusOr<std::unique_ptr<Library>> loaded = Library::loadFile(library);
  absl::StatusOr<const kiln_entry *> entry = loaded.ok() ? (*loaded)->findEntry() : loaded.status();
  if (!entry.ok())
    return entry.status();
  absl::StatusOr<std::unique_ptr<Context>> context = Context::createFor((*loaded)->getBinaries());
  absl::StatusOr<std::vector<DeviceValue>> arguments =
      context.ok() ? uploadFiles(**context, **entry, inputs) : context.status();
  if (!arguments.ok())
    return arguments.status();
  if (absl::Status status = writeResults((*context)->call(**entry, *arguments), library.parent_path()); !status.ok())
    return status;
  std::cout << (*entry)->result_count << '\n' << std::flush;
  return timeCalls(**context, **entry, *arguments);
}

} // namespace kiln
