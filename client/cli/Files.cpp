#include "client/cli/Files.h"

#include "client/cli/Text.h"
#include "support/ByteSize.h"
#include "support/FileDescriptor.h"
#include "support/Units.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>

namespace kiln {
namespace {

/// No server can be set to take more. It also ends the reading of a device that never does.
constexpr uint64_t kLargestInput = 1 * kGiB;

/// Everyone may read and write, less what the umask takes.
constexpr mode_t kNewFileMode = 0666;

absl::Status failure(const char *action, const std::string &path, const std::string &cause = std::strerror(errno)) {
  return absl::InvalidArgumentError(absl::StrCat("cannot ", action, " '", escapeText(path), "': ", cause));
}

/// After a failed read or write: whether to try again. An inherited descriptor may be one that does not block.
bool waitToRetry(int descriptor, short event) {
  pollfd request{.fd = descriptor, .events = event};
  return errno == EINTR || (errno == EAGAIN && TEMP_FAILURE_RETRY(::poll(&request, 1, -1)) > 0);
}

bool isReplaceable(const std::string &path) {
  struct stat info;
  return path != kStandardStream && (::lstat(path.c_str(), &info) != 0 || S_ISREG(info.st_mode));
}

/// Some file systems report a full disk only when the file is closed.
bool writeAndClose(FileDescriptor file, std::string_view contents) {
  return file && writeAll(file.get(), contents) && ::close(file.release()) == 0;
}

bool writeThrough(const OutputFile &file) {
  if (file.path == kStandardStream)
    return writeAll(STDOUT_FILENO, file.contents);
  int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
  return writeAndClose(FileDescriptor(::open(file.path.c_str(), flags, kNewFileMode)), file.contents);
}

/// Not made from the final name, which may already be as long as a name can be.
std::string getTemporaryBeside(const std::string &path) {
  std::random_device random;
  return std::filesystem::path(path).replace_filename(absl::StrCat(".kiln-", absl::Hex(random()), absl::Hex(random())));
}

} // namespace

absl::StatusOr<std::string> readFile(const std::string &path) {
  FileDescriptor file(path == kStandardStream ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                              : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info;
  if (!file || ::fstat(file.get(), &info) != 0)
    return failure("read", path);
  std::string contents;
  uint64_t size = info.st_size;
  contents.reserve(size <= kLargestInput ? size : 0);
  char buffer[64 * kKiB];
  while (std::max<uint64_t>(size, contents.size()) <= kLargestInput) {
    ssize_t count = ::read(file.get(), buffer, sizeof(buffer));
    if (count == 0)
      return contents;
    if (count > 0)
      contents.append(buffer, count);
    else if (!waitToRetry(file.get(), POLLIN))
      return failure("read", path);
  }
  return failure("read", path, "no server takes a module larger than " + formatByteSize(kLargestInput));
}

std::optional<FileId> identifyFile(const std::string &path) {
  struct stat info;
  int result = path == kStandardStream ? ::fstat(STDIN_FILENO, &info) : ::stat(path.c_str(), &info);
  if (result != 0 || !S_ISREG(info.st_mode))
    return std::nullopt;
  return FileId(info.st_dev, info.st_ino);
}

absl::Status writeFiles(const std::vector<OutputFile> &files) {
  // A pipe can block or kill this process, so those go before there is a temporary to leave behind.
  std::vector<OutputFile> replaced;
  for (const OutputFile &file : files) {
    if (isReplaceable(file.path))
      replaced.push_back(file);
    else if (!writeThrough(file))
      return failure("write", file.path);
  }

  // For each of `replaced`, the name that it has now.
  std::vector<std::string> created;
  absl::Cleanup undo = [&] {
    for (const std::string &path : created)
      ::unlink(path.c_str());
  };
  for (const OutputFile &file : replaced) {
    std::string temporary = getTemporaryBeside(file.path);
    FileDescriptor descriptor(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode));
    if (descriptor)
      created.push_back(temporary);
    if (!writeAndClose(std::move(descriptor), file.contents))
      return failure("write", file.path);
  }
  for (size_t i = 0; i < replaced.size(); ++i) {
    if (std::rename(created[i].c_str(), replaced[i].path.c_str()) != 0)
      return failure("write", replaced[i].path);
    created[i] = replaced[i].path;
  }
  std::move(undo).Cancel();
  return absl::OkStatus();
}

bool writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    if (ssize_t count = ::write(descriptor, bytes.data(), bytes.size()); count >= 0)
      bytes.remove_prefix(count);
    else if (!waitToRetry(descriptor, POLLOUT))
      return false;
  }
  return true;
}

} // namespace kiln
