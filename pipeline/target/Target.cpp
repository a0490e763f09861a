#include "pipeline/target/Target.h"

#include "support/Spelling.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace kiln {
namespace {

/// A caller's text, made safe and short enough for a gRPC status message.
std::string quote(std::string_view text) {
  constexpr size_t kLongest = 64;
  return absl::StrCat("'", absl::CHexEscape(std::string(text.substr(0, kLongest))),
                      text.size() > kLongest ? "...'" : "'");
}

} // namespace

absl::StatusOr<Target> Target::parse(std::string_view text) {
  static const std::vector<Target> all = getAll();
  static const std::vector<std::string> names = [] {
    std::vector<std::string> names(all.size());
    std::ranges::transform(all, names.begin(), &Target::getName);
    return names;
  }();

  std::string lowered = absl::AsciiStrToLower(absl::StripAsciiWhitespace({text.data(), text.size()}));
  std::vector<std::string> parts = absl::StrSplit(lowered, ':');
  auto found = std::ranges::find(names, parts.front());
  if (found == names.end()) {
    std::string hint = suggestNearest(parts.front(), names);
    return absl::InvalidArgumentError(
        absl::StrCat("unknown target ", quote(parts.front()), hint.empty() ? "; `kiln targets` lists them" : hint));
  }
  Target target = all[found - names.begin()];
  for (const std::string &setting : std::span(parts).subspan(1))
    if (absl::Status status = target.addFeature(setting); !status.ok())
      return status;
  return target;
}

absl::Status Target::addFeature(std::string_view setting) {
  std::vector<std::string> valid;
  for (std::string_view feature : chip->features) {
    for (bool on : {true, false}) {
      valid.push_back(std::string(feature) + (on ? "+" : "-"));
      if (setting != valid.back())
        continue;
      if (features.emplace(feature, on).first->second != on)
        return absl::InvalidArgumentError(absl::StrCat("feature ", quote(feature), " is turned both on and off"));
      return absl::OkStatus();
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat(getName(), " has no feature ", quote(setting), suggestNearest(setting, valid)));
}

std::vector<Target> Target::getAll() {
  std::vector<Target> targets;
  for (const Chip &chip : getChips())
    targets.push_back(Target(chip, /*virtualChip=*/false));
  for (const Chip &chip : getChips())
    if (chip.family == Family::Cuda)
      targets.push_back(Target(chip, /*virtualChip=*/true));
  return targets;
}

std::string Target::getName() const {
  std::string name(chip->name);
  if (virtualChip)
    name.replace(0, name.find('_'), "compute");
  for (auto [feature, on] : features)
    name.append(":").append(feature).append(on ? "+" : "-");
  return name;
}

} // namespace kiln
