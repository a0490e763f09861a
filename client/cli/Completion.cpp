#include "client/cli/Completion.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

namespace kiln {
namespace {

const Grammar::Option *findOptionWithValue(const Grammar &command, const std::string &name) {
  for (const Grammar::Option &option : command.options) {
    if (option.takesValue && std::ranges::count(option.names, name) > 0)
      return &option;
  }
  return nullptr;
}

} // namespace

std::string listCompletions(const Grammar &program, std::span<const std::string> words) {
  if (words.empty())
    return "";
  const Grammar *command = &program;
  const Grammar::Option *waiting = nullptr;
  for (const std::string &word : words.first(words.size() - 1)) {
    if (word == "--")
      return "";
    waiting = waiting ? nullptr : findOptionWithValue(*command, word);
    if (auto next = std::ranges::find(command->subcommands, word, &Grammar::name); next != command->subcommands.end())
      command = &*next;
  }

  const std::string &typed = words.back();
  std::string lines;
  auto offer = [&](const std::string &word, const std::string &help) {
    if (word.starts_with(typed))
      absl::StrAppend(&lines, word, help.empty() ? "" : "\t", help, "\n");
  };
  if (size_t equals = typed.find('='); !waiting && equals != std::string::npos)
    waiting = findOptionWithValue(*command, typed.substr(0, equals));
  if (waiting) {
    const std::string before = typed.substr(0, typed.find_last_of("=,") + 1);
    for (const std::string &value : waiting->values)
      offer(before + value, "");
  } else if (typed.starts_with('-')) {
    for (const Grammar::Option &option : command->options) {
      for (const std::string &name : option.names)
        offer(name, option.help);
    }
  } else {
    for (const Grammar &subcommand : command->subcommands)
      offer(subcommand.name, subcommand.help);
  }
  return lines;
}

} // namespace kiln
