#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace kiln {

/// An empty folder that is removed, with its contents, at the end of a test.
struct TemporaryFolder {
  TemporaryFolder() { EXPECT_NE(::mkdtemp(path.data()), nullptr); }
  TemporaryFolder(const TemporaryFolder &) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path); }

  std::string path = testing::TempDir() + "kiln-XXXXXX";
};

} // namespace kiln
