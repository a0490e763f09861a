#pragma once

#include "client/Client.h"

#include <absl/base/thread_annotations.h>
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>

#include <functional>
#include <map>
#include <string>
#include <thread>

namespace kiln {

/// One line on standard error that says what a set of compiles is doing. It appears only on a terminal and only once
/// the work has taken a noticeable time, and leaves nothing behind. Thread-safe.
class ProgressLine {
public:
  explicit ProgressLine(size_t fileCount);
  ~ProgressLine();

  /// Takes the progress of the file at `index`. Its callbacks are null if nothing will be shown, and must not outlive
  /// this object.
  CompileCallOptions observe(size_t index, const std::string &name);

  /// Counts the file at `index` as done, and runs `print` with the line out of the way.
  void finish(size_t index, const std::function<void()> &print);

private:
  struct File {
    std::string name;
    /// By target.
    std::map<std::string, std::string> stages;
    /// Why its call is being tried again; null once a server has taken it.
    const char *waiting = nullptr;
  };

  void draw(absl::Duration elapsed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  void erase() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  const size_t fileCount;
  absl::Mutex mutex;
  std::map<size_t, File> running ABSL_GUARDED_BY(mutex);
  size_t finished ABSL_GUARDED_BY(mutex) = 0;
  bool visible ABSL_GUARDED_BY(mutex) = false;
  absl::Notification stopping;
  std::thread painter;
};

} // namespace kiln
