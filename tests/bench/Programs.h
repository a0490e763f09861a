/// The programs that the benchmark runs.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace kiln {

using CommandWords = std::vector<std::string>;

/// The path of `name` in build/bin.
std::string getKilnProgram(const std::string &name);

/// Runs `command` to its end, with both of its outputs in the file `log`. Any exit status but 0 is an error.
absl::Status runProgram(CommandWords command, const std::filesystem::path &log);

/// The shortest `mlir-opt` command that makes the binary of `input` for `target` at -O3. It is run once here, and is an
/// error unless it gives an ELF file that has the device library linked in. Its files go in `folder`.
absl::StatusOr<CommandWords> prepareMlirOpt(const std::string &input, const std::string &target,
                                            const std::filesystem::path &folder);

std::string readWhole(const std::filesystem::path &path);

} // namespace kiln
