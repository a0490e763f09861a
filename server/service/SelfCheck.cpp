#include "server/service/SelfCheck.h"

#include "server/service/Plan.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <future>

namespace kiln {
namespace {

constexpr const char *kTargets[] = {"sm_80", "gfx90a", "vulkan", "x86-64"};

constexpr char kModule[] = R"(
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = math.log1p %x : tensor<64xf32>
  return %y : tensor<64xf32>
})";

absl::StatusOr<v1::Result> runTest(WorkerPool &pool, const internal::v1::Job &job, std::string_view module) {
  absl::StatusOr<WorkerReply> reply = pool.run({.job = job, .module = module, .limits = WorkerLimits()});
  if (!reply.ok())
    return reply.status();
  return reply->result.result();
}

std::string getError(const v1::Result &result) {
  auto error = std::ranges::find(result.diagnostics(), v1::SEVERITY_ERROR, &v1::Diagnostic::severity);
  return error == result.diagnostics().end() ? "" : error->message();
}

absl::Status checkSandbox(WorkerPool &pool) {
  internal::v1::Job job;
  job.mutable_sandbox_check();
  absl::StatusOr<v1::Result> result = runTest(pool, job, "");
  if (!result.ok() || absl::EndsWith(getError(*result), "forbidden system call 'socket'"))
    return result.status();
  return absl::FailedPreconditionError(
      absl::StrCat("the sandbox does not hold: a worker was not stopped as it should be in its test '",
                   result->failed_stage(), "'; the kernel must enforce seccomp filters"));
}

} // namespace

absl::StatusOr<FamilyFaults> checkSelf(WorkerPool &pool) {
  if (absl::Status status = checkSandbox(pool); !status.ok())
    return status;

  v1::CompileRequest asked;
  asked.mutable_targets()->Add(std::begin(kTargets), std::end(kTargets));
  absl::StatusOr<Request> request = resolveRequest(asked);
  if (!request.ok())
    return request.status();
  std::vector<std::future<absl::StatusOr<v1::Result>>> tests;
  for (const Target &target : request->targets)
    tests.push_back(std::async(std::launch::async,
                               [&] { return runTest(pool, makeCompileJob(*request, target, false), kModule); }));

  FamilyFaults faults;
  for (size_t i = 0; i < tests.size(); ++i) {
    absl::StatusOr<v1::Result> result = tests[i].get();
    if (!result.ok())
      return result.status();
    if (result->outcome() != v1::OUTCOME_SUCCEEDED && result->outcome() != v1::OUTCOME_UNAVAILABLE)
      faults[request->targets[i].getFamily()] =
          absl::StrCat("a test compile for ", kTargets[i], " failed when the server started: ", getError(*result));
  }
  pool.replenish();
  if (faults.size() == tests.size())
    return absl::FailedPreconditionError("no family of targets works; " + faults.begin()->second);
  return faults;
}

} // namespace kiln
