#pragma once

#include "server/daemon/Settings.h"

namespace kiln {

/// Gathers the settings. A flag wins over a variable, which wins over the config file. There are none after `--help` or
/// `--version`, which are answered on standard output. An error means wrong usage.
absl::StatusOr<std::optional<Settings>> readSettings(int argc, char **argv);

} // namespace kiln
