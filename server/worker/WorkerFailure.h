/// The answers that the daemon writes for a worker that gave none. Each names the stage, the limit and the way out.
#pragma once

#include "kiln/internal/v1/job.pb.h"
#include "server/worker/WorkerLimits.h"

#include <string>

namespace kiln {

/// `cause` ends the sentence "the compiler crashed in stage 'STAGE': ".
internal::v1::JobResult describeCrash(const std::string &stage, const std::string &cause);

internal::v1::JobResult describeForbiddenCall(const std::string &stage, int64_t syscallNumber);

internal::v1::JobResult describeTimeout(const std::string &stage, const WorkerLimits &limits);

internal::v1::JobResult describeLargeResult(const std::string &stage, uint64_t bytes, const WorkerLimits &limits);

/// For a worker that ended by itself, with this status from `waitpid`.
internal::v1::JobResult describeExit(const std::string &stage, int waitStatus, const WorkerLimits &limits);

} // namespace kiln
