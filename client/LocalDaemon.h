#pragma once

#include "client/Process.h"
#include "support/FileDescriptor.h"

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>

namespace kiln {

/// The `kilnd` that serves one cache folder for this user. Any number of threads and processes may use one at once:
/// all that it knows is in the private folder CACHE/daemon.
///
///   socket      where the daemon listens; in /tmp/kiln-UID instead if this path is too long or has a comma
///   start.lock  held by whoever starts or stops the daemon
///   record      the process that was started last, and from which files
///   kilnd.log   what it printed; kilnd.log.1 is from the daemon before it
///
/// Errors are UNAVAILABLE, and say what went wrong.
class LocalDaemon {
public:
  /// Creates nothing. An empty `program` means the `kilnd` beside the running program, or else the one on PATH.
  /// INVALID_ARGUMENT if `cacheDir` cannot be a folder.
  static absl::StatusOr<LocalDaemon> locate(const std::string &cacheDir, const std::string &program);

  /// `unix:PATH`, which follows from the cache folder alone.
  std::string getAddress() const;
  const std::string &getSocket() const { return socket.native(); }

  /// True if the socket's folder is private and the last daemon was started from this build. It takes a few system
  /// calls and no lock, and does not tell whether that daemon still runs: a call to it does.
  bool looksCurrent() const;

  /// OK if a daemon of any build listens.
  absl::Status checkRunning() const;

  /// Returns once a daemon of this build listens. Any other finishes its calls and exits first.
  absl::Status ensureRunning() const;

  /// Returns once the daemon has finished its calls and exited. False if there was none.
  absl::StatusOr<bool> stop() const;

private:
  struct Record {
    Process process;
    std::string build;
  };

  LocalDaemon() = default;

  /// Changes whenever a new daemon would run other programs than one started earlier.
  std::string describeBuild() const;
  Record readRecord() const;
  absl::StatusOr<FileDescriptor> lockStart() const;
  /// These two need the start lock.
  absl::StatusOr<bool> endProcess() const;
  absl::Status startProcess() const;

  std::filesystem::path cacheDir;
  std::filesystem::path stateDir;
  std::filesystem::path socket;
  /// Empty if there is none to be found.
  std::filesystem::path program;
};

} // namespace kiln
