/// The commands of kiln-bench, which time what Python cannot reach or would slow down. Each prints a line once it is
/// ready, and then answers every line of standard input with one of its own. All times are in seconds.
#pragma once

#include <absl/status/status.h>

#include <filesystem>
#include <span>
#include <string>

namespace kiln {

/// Loads the library's entry and puts the `.npy` inputs on its device. It writes the results of one call beside the
/// library, as `result0.npy` and so on, and its first line is their number. For each line that it reads, it calls the
/// entry, and prints the time and the number of page faults.
absl::Status serveCalls(const std::filesystem::path &library, std::span<char *const> inputs);

/// Has the kilnd at `address` cache `module` for `target`, and starts an empty service that gives the same reply. A
/// line `kilnd|empty CLIENTS CALLS` shares that many calls among that many clients, each with a thread and a connection
/// of its own. The answer is the time of all, and then that of each call.
absl::Status serveHits(const std::string &address, const std::string &emptyAddress, const std::string &module,
                       const std::string &target);

} // namespace kiln
