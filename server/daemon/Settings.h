/// What kilnd can be told. One table gives each setting its flag, its variable and its key in a config file.
#pragma once

#include "server/service/ListenAddress.h"
#include "server/worker/WorkerLimits.h"

#include <optional>
#include <span>
#include <string>

namespace kiln {

/// The defaults are in the table.
struct Settings {
  std::optional<ListenAddress> listen;
  bool insecure = false;
  std::string cacheDir;
  uint64_t cacheBytes = 0;
  uint64_t memoryCacheBytes = 0;
  unsigned workers = 0;
  WorkerLimits workerLimits;
  uint64_t maxModuleBytes = 0;
  absl::Duration idleExit;
  /// One of spdlog's names.
  std::string logLevel;
  std::optional<int> readyFd;
};

struct Setting {
  /// `cache-dir` is the flag `--cache-dir`, the variable `KILN_CACHE_DIR` and the key `cache-dir`.
  const char *name;
  /// For the help. Null for a switch, which needs no value on the command line.
  const char *valueName;
  /// As a user would write it. Null if there is none.
  const char *byDefault;
  const char *help;
  /// The error says what is wrong with `text`.
  absl::Status (*apply)(const std::string &text, Settings &settings);
};

std::span<const Setting> getSettingTable();

/// The rules that span several settings.
absl::Status checkSettings(const Settings &settings);

} // namespace kiln
