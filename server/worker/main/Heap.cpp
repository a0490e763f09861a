#include "server/worker/main/Heap.h"

#include "server/worker/main/Mappings.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace kiln {
namespace {

/// The most that glibc allows.
constexpr size_t kLargestBlockBytes = 32 * kMiB;
/// More than most jobs allocate. It is only address space until they do.
constexpr size_t kSpareBytes = kLargestBlockBytes - kHugePageBytes;

/// For what the fork server itself still allocates. A worker would have to split a huge page that held any of it.
constexpr size_t kOwnBytes = 256 * kKiB;

/// Where the free end of the heap begins.
char *getTop() { return static_cast<char *>(sbrk(0)) - mallinfo2().keepcost; }

/// The compiler would drop an allocation that is not used.
char *allocate(size_t bytes) {
  void *volatile block = std::malloc(bytes);
  return static_cast<char *>(block);
}

} // namespace

void configureHeap() {
  mallopt(M_MMAP_THRESHOLD, kLargestBlockBytes);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestBlockBytes);
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): the blocks are there to take up room.
void packHeap() {
  // This joins small gaps, and gives the pages of large ones back.
  malloc_trim(0);
  const char *top = getTop();
  size_t freeBytes = mallinfo2().fordblks;
  // Each small size has a list of its own.
  for (size_t bytes = kMiB; bytes > 0; bytes = bytes > kKiB ? bytes / 2 : bytes - sizeof(void *))
    while (freeBytes >= bytes && allocate(bytes) < top)
      freeBytes -= bytes;
  allocate(findHugePage(getTop() + kOwnBytes) - kOwnBytes - getTop());
  std::free(allocate(kSpareBytes));
  madvise(findHugePage(getTop()), kSpareBytes, MADV_HUGEPAGE);
}
// NOLINTEND(clang-analyzer-unix.Malloc)

} // namespace kiln
