#include "server/service/RequestLog.h"

#include "server/service/Quote.h"

#include <absl/strings/ascii.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <random>

namespace kiln {
namespace {

/// OUTCOME_OUT_OF_TIME becomes out_of_time.
std::string shorten(const std::string &enumName) {
  return absl::AsciiStrToLower(enumName.substr(enumName.find('_') + 1));
}

std::string describe(const v1::CompileResponse &response) {
  std::string text = "outcome=" + shorten(v1::Outcome_Name(response.outcome()));
  auto describeJob = [&](const std::string &name, const v1::Result &result) {
    absl::StrAppend(&text, " ", name, "=", shorten(v1::Source_Name(result.source())));
    if (result.outcome() != v1::OUTCOME_SUCCEEDED)
      absl::StrAppend(&text, ",", shorten(v1::Outcome_Name(result.outcome())));
    if (!result.failed_stage().empty())
      absl::StrAppend(&text, ",", quoteText(result.failed_stage()));
  };
  for (const v1::Result &result : response.results())
    describeJob(result.target(), result);
  for (const v1::Result &bundle : response.bundles())
    describeJob("bundle", bundle);
  return text;
}

std::string describe(const absl::Status &status) {
  return absl::StrCat("status=", absl::AsciiStrToLower(absl::StatusCodeToString(status.code())),
                      " error=", quoteText(std::string(status.message())));
}

} // namespace

std::string RequestRecord::makeRequestId() {
  static std::atomic<uint64_t> next = uint64_t{std::random_device()()} << 32;
  return absl::StrCat(absl::Hex(next++, absl::kZeroPad16));
}

void logRequest(const RequestRecord &record, const absl::StatusOr<v1::CompileResponse> &response) {
  // A refused module or a wrong request is the caller's business. These are the operator's.
  bool troubled = response.ok() ? response->outcome() > v1::OUTCOME_REFUSED : absl::IsUnavailable(response.status());
  spdlog::level::level_enum level = troubled ? spdlog::level::warn : spdlog::level::info;
  if (!spdlog::should_log(level))
    return;
  std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - record.start;
  spdlog::log(level, "compile id={} peer={} file={} bytes={} ms={:.2f} {}", record.id, quoteText(record.peer),
              quoteText(record.fileName), record.moduleBytes, time.count(),
              response.ok() ? describe(*response) : describe(response.status()));
}

} // namespace kiln
