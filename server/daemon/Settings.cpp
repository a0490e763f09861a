#include "server/daemon/Settings.h"

#include "server/service/Quote.h"
#include "support/ByteSize.h"
#include "support/Spelling.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <sched.h>

#include <algorithm>

namespace kiln {
namespace {

/// Modules and results travel in Protocol Buffers, which stop at 2 GiB.
constexpr uint64_t kLargestMessageBytes = 1 * kGiB;
constexpr unsigned kMostWorkers = 1024;
constexpr absl::Duration kLongestTimeout = absl::Hours(24 * 7);

absl::Status reject(const std::string &text, const std::string &reason) {
  return absl::InvalidArgumentError(quoteText(text) + " is " + reason);
}

absl::Status parseSize(const std::string &text, uint64_t &bytes, uint64_t least = 0, uint64_t most = UINT64_MAX) {
  absl::StatusOr<uint64_t> size = parseByteSize(text);
  if (!size.ok())
    return size.status();
  if (*size < least)
    return reject(text, "too small; the least is " + formatByteSize(least));
  if (*size > most)
    return reject(text, "too large; the most is " + formatByteSize(most));
  bytes = *size;
  return absl::OkStatus();
}

absl::Status parseDuration(const std::string &text, absl::Duration &duration, absl::Duration most) {
  if (!absl::ParseDuration(text, &duration) || duration <= absl::ZeroDuration())
    return reject(text, "not a duration; write a number above 0 and a unit, such as 500ms, 60s, 30m or 2h");
  return duration <= most ? absl::OkStatus() : reject(text, "too long; the most is " + absl::FormatDuration(most));
}

absl::Status applyListen(const std::string &text, Settings &settings) {
  absl::StatusOr<ListenAddress> address = ListenAddress::parse(text);
  if (address.ok())
    settings.listen = *address;
  return address.status();
}

absl::Status applyWorkers(const std::string &text, Settings &settings) {
  if (text == "auto") {
    cpu_set_t cpus;
    settings.workers = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : kMostWorkers;
  } else if (!absl::SimpleAtoi(text, &settings.workers) || settings.workers == 0 || settings.workers > kMostWorkers) {
    return reject(text, absl::StrCat("neither 'auto' nor a number from 1 to ", kMostWorkers));
  }
  return absl::OkStatus();
}

absl::Status applyIdleExit(const std::string &text, Settings &settings) {
  settings.idleExit = absl::InfiniteDuration();
  return text == "never" ? absl::OkStatus() : parseDuration(text, settings.idleExit, absl::InfiniteDuration());
}

absl::Status applyLogLevel(const std::string &text, Settings &settings) {
  static const std::vector<std::string> levels = {"debug", "info", "warning", "error", "off"};
  settings.logLevel = text == "warn" ? "warning" : text;
  if (std::ranges::count(levels, settings.logLevel) == 0)
    return reject(text, "not one of " + absl::StrJoin(levels, ", ") + suggestNearest(text, levels));
  return absl::OkStatus();
}

absl::Status applyReadyFd(const std::string &text, Settings &settings) {
  int &fd = settings.readyFd.emplace();
  return absl::SimpleAtoi(text, &fd) && fcntl(fd, F_GETFD) >= 0 ? absl::OkStatus()
                                                                : reject(text, "not an open descriptor");
}

constexpr Setting kSettings[] = {
    {"listen", "ADDRESS", nullptr, "unix:PATH or HOST:PORT; port 0 picks a free one", applyListen},
    {"insecure", nullptr, "false", "Allow an address beyond loopback, with no encryption or authentication",
     [](const std::string &text, Settings &settings) {
       return absl::SimpleAtob(text, &settings.insecure) ? absl::OkStatus() : reject(text, "neither true nor false");
     }},
    {"cache-dir", "DIR", nullptr, "Where results are kept between runs",
     [](const std::string &text, Settings &settings) {
       settings.cacheDir = text;
       return absl::OkStatus();
     }},
    {"cache-size", "SIZE", "10GiB", "The most that results may take on disk",
     [](const std::string &text, Settings &settings) { return parseSize(text, settings.cacheBytes); }},
    {"memory-cache-size", "SIZE", "256MiB", "The most that results may take in memory",
     [](const std::string &text, Settings &settings) { return parseSize(text, settings.memoryCacheBytes); }},
    {"workers", "N", "auto", "How many jobs run at once; auto is one for each processor", applyWorkers},
    {"timeout", "DURATION", "60s", "The longest that one job may run",
     [](const std::string &text, Settings &settings) {
       return parseDuration(text, settings.workerLimits.wallTime, kLongestTimeout);
     }},
    {"worker-memory", "SIZE", "2GiB", "The most memory that one job may take",
     [](const std::string &text, Settings &settings) {
       return parseSize(text, settings.workerLimits.memoryBytes, kMiB);
     }},
    {"max-module-size", "SIZE", "256MiB", "The largest module that a call may send",
     [](const std::string &text, Settings &settings) {
       return parseSize(text, settings.maxModuleBytes, 1, kLargestMessageBytes);
     }},
    {"max-result-size", "SIZE", "256MiB", "The largest result that one job may return",
     [](const std::string &text, Settings &settings) {
       return parseSize(text, settings.workerLimits.resultBytes, 1, kLargestMessageBytes);
     }},
    {"idle-exit", "DURATION", "never", "Exit after this long without a call", applyIdleExit},
    {"log-level", "LEVEL", "info", "debug, info, warning, error or off", applyLogLevel},
    {"ready-fd", "N", nullptr, "Once serving, write the address to this descriptor and close it", applyReadyFd},
};

} // namespace

std::span<const Setting> getSettingTable() { return kSettings; }

absl::Status checkSettings(const Settings &settings) {
  if (!settings.listen)
    return absl::InvalidArgumentError("--listen is required, as unix:PATH or HOST:PORT");
  if (settings.cacheDir.empty())
    return absl::InvalidArgumentError("--cache-dir is required");
  if (!settings.listen->isLocal() && !settings.insecure)
    return absl::InvalidArgumentError(
        "--listen names an address beyond loopback, where calls would be neither encrypted nor authenticated; "
        "if all who can reach it are trusted, add --insecure");
  return absl::OkStatus();
}

} // namespace kiln
