#include "client/cli/VulkanFlag.h"

#include "client/cli/CompileFlags.h"
#include "client/cli/Files.h"
#include "client/cli/Text.h"
#include "client/runtime/vulkan/VulkanDevice.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/json_util.h>

namespace kiln {

absl::StatusOr<v1::VulkanEnvironment> loadVulkanEnvironment(const std::string &source) {
  if (isNamed(source, kNative)) {
    absl::StatusOr<v1::VulkanEnvironment> described = describeVulkanDevice();
    return described.ok() ? described : absl::NotFoundError(described.status().message());
  }
  absl::StatusOr<std::string> contents = readFile(source);
  if (!contents.ok())
    return contents.status();
  auto refuse = [&](absl::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat("'", escapeText(source), "' is not a Vulkan environment: ", cause));
  };
  std::string text(absl::StripAsciiWhitespace(absl::StripPrefix(*contents, "\xef\xbb\xbf")));
  if (absl::StrContains(text, '\0'))
    return refuse("it is UTF-16 or binary; save it as JSON in UTF-8");
  if (!text.starts_with('{'))
    return refuse("it must hold one JSON object");

  v1::VulkanEnvironment environment;
  google::protobuf::util::JsonParseOptions options;
  options.case_insensitive_enum_parsing = true;
  if (auto status = google::protobuf::util::JsonStringToMessage(text, &environment, options); !status.ok())
    return refuse(absl::StripPrefix(status.message().ToString(), ": "));
  return environment;
}

} // namespace kiln
