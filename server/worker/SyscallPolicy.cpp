#include "server/worker/SyscallPolicy.h"

#include "support/FileDescriptor.h"

#include <linux/futex.h>
#include <seccomp.h>
#include <sys/mman.h>

#include <cerrno>
#include <initializer_list>
#include <memory>

namespace kiln {
namespace {

/// Collects rules, and remembers whether libseccomp turned one down.
class Policy {
public:
  void allow(std::initializer_list<int> calls) {
    for (int call : calls)
      check(seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, call, 0));
  }

  /// Allows the calls only if the bits `mask` of their argument number `argument` are `value`.
  void allowIf(std::initializer_list<int> calls, unsigned argument, uint32_t mask, uint32_t value) {
    scmp_arg_cmp condition{.arg = argument, .op = SCMP_CMP_MASKED_EQ, .datum_a = mask, .datum_b = value};
    for (int call : calls)
      check(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, 1, &condition));
  }

  void failWith(int errorNumber, std::initializer_list<int> calls) {
    for (int call : calls)
      check(seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(errorNumber), call, 0));
  }

  absl::StatusOr<std::vector<sock_filter>> compile() {
    // A call through another ABI, such as `int 0x80`, has numbers that the rules know nothing of.
    check(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
    FileDescriptor file(memfd_create("seccomp", MFD_CLOEXEC));
    check(file ? seccomp_export_bpf(filter.get(), file.get()) : -errno);
    if (firstError != 0)
      return absl::ErrnoToStatus(firstError, "cannot build the seccomp filter");
    std::vector<sock_filter> program(BPF_MAXINSNS);
    ssize_t size = pread(file.get(), program.data(), program.size() * sizeof(sock_filter), 0);
    if (size < 0)
      return absl::ErrnoToStatus(errno, "cannot read the seccomp filter");
    program.resize(size / sizeof(sock_filter));
    return program;
  }

private:
  void check(int result) {
    if (firstError == 0)
      firstError = -result;
  }

  std::unique_ptr<void, decltype(&seccomp_release)> filter{seccomp_init(SCMP_ACT_TRAP), seccomp_release};
  int firstError = 0;
};

} // namespace

absl::StatusOr<std::vector<sock_filter>> compileSyscallPolicy() {
  Policy policy;

  // To talk to the daemon. Unlike sendmsg and recvmsg, these cannot pass descriptors.
  policy.allow({SCMP_SYS(recvfrom), SCMP_SYS(sendto)});
  // Libraries print. Standard output and standard error are /dev/null.
  policy.allow({SCMP_SYS(write), SCMP_SYS(writev)});
  // To allocate, within RLIMIT_AS.
  policy.allow({SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap)});
  // A compiler writes code but never runs it, so no memory becomes executable.
  policy.allowIf({SCMP_SYS(mmap), SCMP_SYS(mprotect)}, 2, PROT_EXEC, 0);
  // malloc gives pages back or asks for huge ones, and pages may be faulted in ahead of need.
  for (int advice : {MADV_DONTNEED, MADV_FREE, MADV_HUGEPAGE, MADV_POPULATE_READ, MADV_POPULATE_WRITE})
    policy.allowIf({SCMP_SYS(madvise)}, 2, ~0U, advice);
  // Locks and one-time initialisation, even with one thread. The priority-inheriting operations stay out.
  for (int operation : {FUTEX_WAIT, FUTEX_WAKE, FUTEX_WAIT_BITSET})
    policy.allowIf({SCMP_SYS(futex)}, 1, FUTEX_CMD_MASK, operation);
  // To time stages, where the vDSO cannot.
  policy.allow({SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time), SCMP_SYS(getrusage)});
  // Recursive locks and `abort` ask who they are, and `abort` unblocks its signal.
  policy.allow({SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(rt_sigprocmask)});
  // malloc and hash tables seed themselves.
  policy.allow({SCMP_SYS(getrandom)});
  // To end, and to go on after being stopped and continued.
  policy.allow({SCMP_SYS(exit), SCMP_SYS(exit_group), SCMP_SYS(restart_syscall)});

  // The linkers and glibc look for optional files, and do without them.
  policy.failWith(EACCES,
                  {SCMP_SYS(open), SCMP_SYS(openat), SCMP_SYS(stat), SCMP_SYS(lstat), SCMP_SYS(fstat),
                   SCMP_SYS(newfstatat), SCMP_SYS(statx), SCMP_SYS(statfs), SCMP_SYS(access), SCMP_SYS(faccessat),
                   SCMP_SYS(faccessat2), SCMP_SYS(readlink), SCMP_SYS(readlinkat), SCMP_SYS(getcwd)});
  // Streams ask whether they are terminals or can seek, and tidy up after an `open` that failed.
  policy.failWith(EBADF, {SCMP_SYS(ioctl), SCMP_SYS(lseek), SCMP_SYS(fcntl), SCMP_SYS(read), SCMP_SYS(close)});
  // Libraries size themselves to the machine. A result must not depend on it, so they learn nothing.
  policy.failWith(EPERM, {SCMP_SYS(sched_getaffinity), SCMP_SYS(sysinfo), SCMP_SYS(uname), SCMP_SYS(getrlimit),
                          SCMP_SYS(prlimit64)});
  // Libraries install crash handlers. A crash must end the worker, and the handler of SIGSYS must stay.
  policy.failWith(EPERM, {SCMP_SYS(rt_sigaction), SCMP_SYS(sigaltstack)});

  return policy.compile();
}

} // namespace kiln
