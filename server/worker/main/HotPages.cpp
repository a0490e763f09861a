#include "server/worker/main/HotPages.h"

#include "support/FileDescriptor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <fstream>
#include <sstream>

namespace kiln {
namespace {

/// Bits of an entry of /proc/self/pagemap.
constexpr uint64_t kExclusive = uint64_t{1} << 56;
constexpr uint64_t kFromFile = uint64_t{1} << 61;
constexpr uint64_t kPresent = uint64_t{1} << 63;

/// In a child, a file's page is present only if it was read, and any other is exclusive only if it was written.
std::vector<HotPages::Run> findTouched() {
  const uintptr_t pageBytes = sysconf(_SC_PAGESIZE);
  FileDescriptor pagemap(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  std::ifstream maps("/proc/self/maps");
  std::vector<HotPages::Run> runs;
  for (std::string line; std::getline(maps, line);) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    char dash = 0;
    std::string access;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> access;
    std::vector<uint64_t> entries(access.starts_with('r') ? (end - start) / pageBytes : 0);
    auto offset = static_cast<off_t>(start / pageBytes * sizeof(uint64_t));
    if (pread(pagemap.get(), entries.data(), entries.size() * sizeof(uint64_t), offset) < 0)
      continue;
    for (uint64_t entry : entries) {
      bool written = !(entry & kFromFile);
      if ((entry & kPresent) && (!written || (entry & kExclusive))) {
        if (runs.empty() || runs.back().end != start || runs.back().written != written)
          runs.push_back({.start = start, .written = written});
        runs.back().end = start + pageBytes;
      }
      start += pageBytes;
    }
  }
  return runs;
}

} // namespace

HotPages HotPages::record(const std::function<void()> &job) {
  HotPages pages;
  FileDescriptor file(memfd_create("hot-pages", MFD_CLOEXEC));
  pid_t child = fork();
  if (child == 0) {
    job();
    std::vector<Run> runs = findTouched();
    _exit(write(file.get(), runs.data(), runs.size() * sizeof(Run)) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
  }
  if (int status = 0; child < 0 || waitpid(child, &status, 0) != child || status != 0)
    return pages;
  pages.runs.resize(lseek(file.get(), 0, SEEK_END) / sizeof(Run));
  if (pread(file.get(), pages.runs.data(), pages.runs.size() * sizeof(Run), 0) < 0)
    pages.runs.clear();
  return pages;
}

void HotPages::populate() const {
  // A run that the child mapped for itself is not mapped here, and is skipped with an error.
  for (const Run &run : runs)
    madvise(reinterpret_cast<void *>(run.start), run.end - run.start,
            run.written ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

} // namespace kiln
