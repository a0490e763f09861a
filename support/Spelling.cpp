#include "support/Spelling.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace kiln {
namespace {

/// Insertions, deletions, replacements and swaps of neighbours count as one edit each.
size_t countEdits(std::string_view from, std::string_view to) {
  std::vector<size_t> older(to.size() + 1);
  std::vector<size_t> last(to.size() + 1);
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    older.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

} // namespace

std::optional<std::string> findNearest(std::string_view word, std::span<const std::string> candidates) {
  std::string typed = absl::AsciiStrToLower(std::string(word));
  std::optional<std::string> nearest;
  std::pair<size_t, size_t> best;
  for (const std::string &candidate : candidates) {
    if (typed.size() > 2 * candidate.size())
      continue;
    std::string valid = absl::AsciiStrToLower(candidate);
    size_t edits = countEdits(typed, valid);
    if (2 * edits > std::max(typed.size(), valid.size()))
      continue;
    size_t afterCommonStart = typed.end() - std::ranges::mismatch(typed, valid).in1;
    if (std::pair score(edits, afterCommonStart); !nearest || score < best) {
      nearest = candidate;
      best = score;
    }
  }
  return nearest;
}

std::string suggestNearest(std::string_view word, std::span<const std::string> candidates) {
  std::optional<std::string> nearest = findNearest(word, candidates);
  return nearest ? "; did you mean '" + *nearest + "'?" : "";
}

} // namespace kiln
