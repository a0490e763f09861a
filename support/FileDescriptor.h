#pragma once

#include <unistd.h>

#include <utility>

namespace kiln {

/// Owns one open descriptor, or none, and closes it.
class FileDescriptor {
public:
  FileDescriptor() = default;
  /// Takes the result of a call such as `open`; a negative one means none.
  explicit FileDescriptor(int fd) : fd(fd) {}
  FileDescriptor(FileDescriptor &&other) noexcept : fd(other.release()) {}
  FileDescriptor &operator=(FileDescriptor &&other) noexcept {
    reset(other.release());
    return *this;
  }
  ~FileDescriptor() { reset(); }

  explicit operator bool() const { return fd >= 0; }
  int get() const { return fd; }

  /// Gives the descriptor up without closing it.
  int release() { return std::exchange(fd, -1); }

  void reset(int replacement = -1) {
    if (int old = std::exchange(fd, replacement); old >= 0)
      ::close(old);
  }

private:
  int fd = -1;
};

} // namespace kiln
