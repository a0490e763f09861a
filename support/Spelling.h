#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln {

/// The candidate that is the fewest edits away from `word`, ignoring letter case. Of equally near ones, the one that
/// starts most like `word` wins. There is none if even the nearest has too little in common with it.
std::optional<std::string> findNearest(std::string_view word, std::span<const std::string> candidates);

/// "; did you mean 'NEAREST'?", to end a message with, or nothing.
std::string suggestNearest(std::string_view word, std::span<const std::string> candidates);

} // namespace kiln
