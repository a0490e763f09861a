/// What a shell may offer for the word that is being typed. Thread-safe.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace kiln {

/// A command as its parser knows it.
struct Grammar {
  struct Option {
    /// With their dashes.
    std::vector<std::string> names;
    std::string help;
    bool takesValue = false;
    /// Empty if the value is free.
    std::vector<std::string> values;
  };

  std::string name;
  std::string help;
  std::vector<Option> options;
  std::vector<Grammar> subcommands;
};

/// The first argument by which the shells' scripts ask `kiln` for completions.
inline constexpr char kCompleteCommand[] = "__complete";

/// What the last of `words` can become: a line for each, with any description after a tab. If there is none, the shell
/// offers files.
std::string listCompletions(const Grammar &program, std::span<const std::string> words);

} // namespace kiln
