/// Replaces glibc's allocation functions in the worker program with ones that end the process when they fail.
///
/// Each library meets a failed allocation in its own way: C++ throws, LLVM aborts, and nvJitLink and LLD report an
/// error that looks like the module's fault and would be cached. Here they all become one exit status. Sanitizers
/// replace the same functions, so a sanitized worker must leave this file out.

#include "server/worker/Protocol.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdlib>

// The names are glibc's.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
}

namespace {

void *orExit(void *memory) {
  if (!memory)
    _exit(kiln::kExitOutOfMemory);
  return memory;
}

} // namespace

extern "C" {

void *malloc(size_t size) noexcept { return orExit(__libc_malloc(size)); }

void *calloc(size_t count, size_t size) noexcept { return orExit(__libc_calloc(count, size)); }

void *realloc(void *old, size_t size) noexcept {
  void *memory = __libc_realloc(old, size);
  return size == 0 ? memory : orExit(memory);
}

void *memalign(size_t alignment, size_t size) noexcept { return orExit(__libc_memalign(alignment, size)); }

void *aligned_alloc(size_t alignment, size_t size) noexcept { return orExit(__libc_memalign(alignment, size)); }

int posix_memalign(void **memory, size_t alignment, size_t size) noexcept {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void *))
    return EINVAL;
  *memory = orExit(__libc_memalign(alignment, size));
  return 0;
}

/// For LLD's output buffer and the like. glibc's malloc does not come through here.
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  long result = syscall(SYS_mmap, address, size, protection, flags, fd, offset);
  if (result == -1 && errno == ENOMEM)
    _exit(kiln::kExitOutOfMemory);
  return reinterpret_cast<void *>(result);
}

[[gnu::alias("mmap")]] void *mmap64(void *address, size_t size, int protection, int flags, int fd,
                                    off64_t offset) noexcept;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
