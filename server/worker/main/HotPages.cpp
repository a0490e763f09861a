#include "server/worker/main/HotPages.h"

#include "server/worker/main/Mappings.h"
#include "support/FileDescriptor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>

namespace kiln {
namespace {

/// Bits of an entry of /proc/self/pagemap.
constexpr uint64_t kExclusive = uint64_t{1} << 56;
constexpr uint64_t kFromFile = uint64_t{1} << 61;
constexpr uint64_t kPresent = uint64_t{1} << 63;

/// In a child, a file's page is present only if it was read, and any other is exclusive only if it was written.
std::vector<HotPages::Run> findTouched() {
  const size_t pageBytes = sysconf(_SC_PAGESIZE);
  FileDescriptor pagemap(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  std::vector<HotPages::Run> runs;
  for (auto [start, end, access, isFile] : listMappings()) {
    std::vector<uint64_t> entries(access & PROT_READ ? (end - start) / pageBytes : 0);
    auto offset = static_cast<off_t>(reinterpret_cast<uintptr_t>(start) / pageBytes * sizeof(uint64_t));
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

size_t HotPages::countBytes(char *start, char *end) const {
  size_t bytes = 0;
  for (const Run &run : runs)
    bytes += std::max<ptrdiff_t>(std::min(run.end, end) - std::max(run.start, start), 0);
  return bytes;
}

void HotPages::populate(const std::function<bool()> &isDone) const {
  // A run that the child mapped for itself is not mapped here, and is skipped with an error.
  for (auto run = runs.begin(); run != runs.end() && !isDone(); ++run)
    madvise(run->start, run->end - run->start, run->written ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

} // namespace kiln
