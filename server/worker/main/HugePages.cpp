#include "server/worker/main/HugePages.h"

#include "server/worker/main/Mappings.h"

#include <sys/mman.h>

#include <cstring>

namespace kiln {
namespace {

/// Less saves too little time for the memory that a copy takes.
constexpr size_t kLeastHotBytes = kHugePageBytes / 4;

void copyToHugePage(char *page, int access) {
  // Twice the size holds one page that is aligned.
  void *room = mmap(nullptr, 2 * kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED)
    return;
  char *copy = findHugePage(static_cast<char *>(room));
  if (madvise(copy, kHugePageBytes, MADV_HUGEPAGE) == 0) {
    std::memcpy(copy, page, kHugePageBytes);
    // In one step, since this very code may be in the page.
    if (mprotect(copy, kHugePageBytes, access) == 0)
      mremap(copy, kHugePageBytes, kHugePageBytes, MREMAP_MAYMOVE | MREMAP_FIXED, page);
  }
  munmap(room, 2 * kHugePageBytes);
}

} // namespace

void copyToHugePages(const HotPages &hot) {
  for (const Mapping &mapping : listMappings()) {
    if (!mapping.isFile || (mapping.access & (PROT_READ | PROT_WRITE)) != PROT_READ)
      continue;
    for (char *page = findHugePage(mapping.start); page + kHugePageBytes <= mapping.end; page += kHugePageBytes)
      if (hot.countBytes(page, page + kHugePageBytes) >= kLeastHotBytes)
        copyToHugePage(page, mapping.access);
  }
}

} // namespace kiln
