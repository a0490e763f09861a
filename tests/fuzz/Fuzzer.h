/// What the fuzzers share. Each is a program that defines `fuzz`.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace kiln {

/// Takes any bytes. A crash, a hang, a sanitizer's report or a broken promise is a finding.
void fuzz(std::string_view input);

inline void expect(bool isKept, const char *promise) {
  if (isKept)
    return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

} // namespace kiln
