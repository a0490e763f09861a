#include "server/worker/WorkerFailure.h"

#include "server/worker/Protocol.h"
#include "support/ByteSize.h"

#include <absl/strings/str_cat.h>
#include <seccomp.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

namespace kiln {
namespace {

using internal::v1::JobResult;

JobResult makeFailure(v1::Outcome outcome, const std::string &stage, const std::string &message,
                      const std::string &wayOut) {
  JobResult failure;
  v1::Result &result = *failure.mutable_result();
  result.set_outcome(outcome);
  result.set_failed_stage(stage);
  v1::Diagnostic &error = *result.add_diagnostics();
  error.set_severity(v1::SEVERITY_ERROR);
  error.set_message(message);
  error.mutable_location()->set_submitted(true);
  error.add_notes()->set_message(wayOut);
  return failure;
}

JobResult describeOutOfMemory(const std::string &stage, const WorkerLimits &limits) {
  return makeFailure(v1::OUTCOME_OUT_OF_MEMORY, stage,
                     absl::StrCat("the compiler ran out of memory in stage '", stage, "': a job may take ",
                                  formatByteSize(limits.memoryBytes)),
                     "split the module, or raise kilnd's --worker-memory");
}

JobResult describeSignal(const std::string &stage, int signal, const WorkerLimits &limits) {
  if (signal == SIGXCPU)
    return describeTimeout(stage, limits);
  if (signal == SIGKILL)
    return makeFailure(v1::OUTCOME_CRASHED, stage,
                       absl::StrCat("the compiler was killed by SIGKILL in stage '", stage, "'"),
                       "try again; if the server's machine is short of memory, lower kilnd's --workers");
  const char *name = sigabbrev_np(signal);
  return describeCrash(stage, name ? absl::StrCat("SIG", name, " (", sigdescr_np(signal), ")")
                                   : absl::StrCat("signal ", signal));
}

} // namespace

JobResult describeCrash(const std::string &stage, const std::string &cause) {
  return makeFailure(v1::OUTCOME_CRASHED, stage, absl::StrCat("the compiler crashed in stage '", stage, "': ", cause),
                     "this is a fault in Kiln or in a library that it uses; please report it with the module");
}

JobResult describeForbiddenCall(const std::string &stage, int64_t syscallNumber) {
  std::unique_ptr<char, decltype(&free)> name(
      seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, static_cast<int>(syscallNumber)), free);
  return describeCrash(stage, absl::StrCat("it made the forbidden system call ",
                                           name ? absl::StrCat("'", name.get(), "'") : absl::StrCat(syscallNumber)));
}

JobResult describeTimeout(const std::string &stage, const WorkerLimits &limits) {
  return makeFailure(v1::OUTCOME_OUT_OF_TIME, stage,
                     absl::StrCat("the compiler ran out of time in stage '", stage, "': a job may take ",
                                  absl::FormatDuration(limits.wallTime)),
                     "split the module, lower -O, or raise kilnd's --timeout");
}

JobResult describeLargeResult(const std::string &stage, uint64_t bytes, const WorkerLimits &limits) {
  return makeFailure(v1::OUTCOME_OUTPUT_TOO_LARGE, stage,
                     absl::StrCat("the compiler made a result of ", formatByteSize(bytes), " in stage '", stage,
                                  "': a job may return ", formatByteSize(limits.resultBytes)),
                     "ask for fewer kinds, split the module, or raise kilnd's --max-result-size");
}

JobResult describeExit(const std::string &stage, int waitStatus, const WorkerLimits &limits) {
  if (WIFSIGNALED(waitStatus))
    return describeSignal(stage, WTERMSIG(waitStatus), limits);
  switch (int status = WEXITSTATUS(waitStatus)) {
  case kExitOutOfMemory:
    return describeOutOfMemory(stage, limits);
  case kExitAborted:
    return describeCrash(stage, "it aborted");
  default:
    return describeCrash(stage, absl::StrCat("it exited with status ", status, " and no result"));
  }
}

} // namespace kiln
