#include "server/service/Plan.h"

#include "server/service/Options.h"
#include "support/ByteSize.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <algorithm>

namespace kiln {
namespace {

using internal::v1::Job;

/// Results are shared between callers, so they hold no file name.
void nameSubmittedFile(google::protobuf::RepeatedPtrField<v1::Diagnostic> &diagnostics, const std::string &fileName) {
  for (v1::Diagnostic &diagnostic : diagnostics) {
    if (diagnostic.location().submitted())
      diagnostic.mutable_location()->set_file(fileName);
    for (v1::Note &note : *diagnostic.mutable_notes())
      if (note.location().submitted())
        note.mutable_location()->set_file(fileName);
  }
}

v1::Diagnostic makeError(const std::string &message) {
  v1::Diagnostic error;
  error.set_severity(v1::SEVERITY_ERROR);
  error.set_message(message);
  error.mutable_location()->set_submitted(true);
  return error;
}

SharedResult describeFault(const std::string &fault) {
  auto failure = std::make_shared<internal::v1::JobResult>();
  failure->mutable_result()->set_outcome(v1::OUTCOME_UNAVAILABLE);
  *failure->mutable_result()->add_diagnostics() = makeError("this family of targets is turned off: " + fault);
  return failure;
}

bool isInFatbin(const Request &request, const Target &target) {
  return request.kinds.contains(v1::ARTIFACT_KIND_FATBIN) && target.getFamily() == Family::Cuda;
}

class Plan {
public:
  Plan(const PlanParts &parts, const Request &request, std::string text, const Caller &caller)
      : parts(parts), request(request), caller(caller),
        module(request.moduleDigest ? nullptr : std::make_shared<const std::string>(std::move(text))),
        moduleDigest(module ? sha256(*module) : *request.moduleDigest), targets(request.targets) {
    response.set_outcome(v1::OUTCOME_SUCCEEDED);
  }

  absl::StatusOr<v1::CompileResponse> run() && {
    absl::Status status = targets.empty() ? inspect() : absl::OkStatus();
    if (status.ok() && response.outcome() == v1::OUTCOME_SUCCEEDED)
      status = compile();
    if (!status.ok())
      return status;
    return std::move(response);
  }

private:
  absl::Status inspect() {
    Job job;
    job.mutable_inspect();
    absl::StatusOr<std::vector<Answer>> answers = parts.scheduler.run({makeTask(std::move(job))}, caller);
    if (!answers.ok())
      return answers.status();

    const internal::v1::JobResult &found = *answers->front().result;
    if (found.result().outcome() != v1::OUTCOME_SUCCEEDED) {
      response.set_outcome(found.result().outcome());
      *response.mutable_diagnostics() = found.result().diagnostics();
    } else {
      for (const std::string &name : found.module_targets()) {
        absl::StatusOr<Target> target = Target::parse(name);
        if (!target.ok())
          return absl::InternalError(target.status().message());
        targets.push_back(*std::move(target));
      }
      if (absl::Status status = checkTargets(request, targets); !status.ok())
        refuse(std::string(status.message()));
    }
    nameSubmittedFile(*response.mutable_diagnostics(), request.fileName);
    return absl::OkStatus();
  }

  absl::Status compile() {
    std::vector<Task> tasks;
    std::vector<internal::v1::PastJob> asked;
    std::vector<v1::Miss> misses;
    for (const Target &target : targets) {
      Task &task = tasks.emplace_back(makeTask(makeCompileJob(request, target, joinsLibrary())));
      if (auto fault = parts.faults.find(target.getFamily()); fault != parts.faults.end())
        task.standIn = describeFault(fault->second);
      asked.push_back(describeForHistory(task.job));
      // Afterwards the history may hold this very job, from a call that joined it.
      if (request.explain)
        misses.push_back(explain(asked.back()));
    }
    absl::StatusOr<std::vector<Answer>> answers = parts.scheduler.run(std::move(tasks), caller);
    if (!answers.ok())
      return answers.status();

    std::set<v1::ArtifactKind> ownKinds = request.kinds;
    if (joinsLibrary())
      ownKinds.erase(v1::ARTIFACT_KIND_LIBRARY);
    for (size_t i = 0; i < targets.size(); ++i) {
      v1::Result &result = *response.add_results();
      if (absl::Status status = report((*answers)[i], targets[i].getName(), ownKinds, result); !status.ok())
        return status;
      if (request.explain && (result.source() == v1::SOURCE_COMPILED || result.source() == v1::SOURCE_JOINED))
        *result.mutable_miss() = std::move(misses[i]);
      if (result.outcome() >= v1::OUTCOME_CRASHED)
        result.set_job(asked[i].job().SerializeAsString());
      asked[i].set_cached(isCacheable(result.outcome()));
      if (request.useCache)
        parts.history.record((*answers)[i].key, std::move(asked[i]));
    }
    for (v1::ArtifactKind kind : {v1::ARTIFACT_KIND_FATBIN, v1::ARTIFACT_KIND_LIBRARY})
      if (absl::Status status = bundle(kind, *answers); !status.ok())
        return status;
    return absl::OkStatus();
  }

  absl::Status bundle(v1::ArtifactKind kind, const std::vector<Answer> &compiled) {
    Task task{.module = std::make_shared<const std::string>(), .useCache = request.useCache};
    internal::v1::BundleJob &job = *task.job.mutable_bundle();
    job.set_kind(kind);
    bool isFatbin = kind == v1::ARTIFACT_KIND_FATBIN;
    for (size_t i = 0; i < targets.size(); ++i) {
      if (isFatbin ? !isInFatbin(request, targets[i]) : !joinsLibrary())
        continue;
      const v1::Result &result = compiled[i].result->result();
      auto code =
          std::ranges::find(result.artifacts(), isFatbin ? v1::ARTIFACT_KIND_BINARY : kind, &v1::Artifact::kind);
      // The target failed, and its own result says why.
      if (code == result.artifacts().end())
        return absl::OkStatus();
      internal::v1::BundleJob::Part &part = *job.add_parts();
      part.set_target(targets[i].getName());
      part.set_binary(code->data());
      *part.mutable_entries() = result.entries();
      task.inputs.push_back(compiled[i].key);
    }
    if (job.parts().empty())
      return absl::OkStatus();

    std::string name = getTargetName(task.job);
    std::vector<Task> tasks;
    tasks.push_back(std::move(task));
    absl::StatusOr<std::vector<Answer>> answers = parts.scheduler.run(std::move(tasks), caller);
    return answers.ok() ? report(answers->front(), name, request.kinds, *response.add_bundles()) : answers.status();
  }

  bool joinsLibrary() const { return targets.size() > 1 && request.kinds.contains(v1::ARTIFACT_KIND_HEADER); }

  internal::v1::PastJob describeForHistory(const Job &job) const {
    internal::v1::PastJob past;
    past.set_tenant(caller.tenant);
    past.set_toolchain_id(parts.pool.getToolchain()->id());
    *past.mutable_job() = job;
    past.set_module_sha256(moduleDigest.data(), moduleDigest.size());
    if (request.fileName != kUnnamedFile)
      past.set_file_name_sha256(sha256(request.fileName).data(), sizeof(Digest));
    past.set_seconds(absl::ToUnixSeconds(absl::Now()));
    return past;
  }

  v1::Miss explain(const internal::v1::PastJob &job) const {
    if (request.useCache)
      return parts.history.explain(job);
    v1::Miss miss;
    miss.set_reason(v1::MISS_REASON_NO_CACHE);
    miss.set_message("the request turned the cache off");
    return miss;
  }

  Task makeTask(Job job) const {
    return {.job = std::move(job), .module = module, .inputs = {moduleDigest}, .useCache = request.useCache};
  }

  /// Makes `result` this caller's own copy of a shared answer, with the artifacts of the given kinds.
  absl::Status report(const Answer &answer, const std::string &target, const std::set<v1::ArtifactKind> &kinds,
                      v1::Result &result) {
    result = answer.result->result();
    result.set_target(target);
    result.set_source(answer.source);
    result.set_key(toHex(answer.key));
    nameSubmittedFile(*result.mutable_diagnostics(), request.fileName);
    auto &artifacts = *result.mutable_artifacts();
    for (auto artifact = artifacts.begin(); artifact != artifacts.end();)
      artifact = kinds.contains(artifact->kind()) ? artifact + 1 : artifacts.erase(artifact);
    response.set_outcome(std::max(response.outcome(), result.outcome()));

    responseBytes += result.ByteSizeLong();
    if (responseBytes > kMaxResponseBytes)
      return absl::ResourceExhaustedError(absl::StrCat("the reply would be larger than ",
                                                       formatByteSize(kMaxResponseBytes),
                                                       "; ask for fewer targets or kinds in one call"));
    return absl::OkStatus();
  }

  void refuse(const std::string &message) {
    response.set_outcome(v1::OUTCOME_REFUSED);
    *response.add_diagnostics() = makeError(message);
  }

  const PlanParts &parts;
  const Request &request;
  const Caller &caller;
  const std::shared_ptr<const std::string> module;
  const Digest moduleDigest;
  std::vector<Target> targets;
  v1::CompileResponse response;
  uint64_t responseBytes = 0;
};

} // namespace

absl::StatusOr<v1::CompileResponse> compileModule(const PlanParts &parts, const Request &request, std::string module,
                                                  const Caller &caller) {
  return Plan(parts, request, std::move(module), caller).run();
}

Job makeCompileJob(const Request &request, const Target &target, bool isLibraryPart) {
  std::set<v1::ArtifactKind> kinds = request.kinds;
  kinds.erase(v1::ARTIFACT_KIND_FATBIN);
  if (isLibraryPart) {
    kinds.erase(v1::ARTIFACT_KIND_HEADER);
    kinds.insert(v1::ARTIFACT_KIND_LIBRARY);
  }
  // A target that has nothing to return is still compiled, for its kernels and diagnostics.
  if (isInFatbin(request, target) || kinds.empty())
    kinds.insert(v1::ARTIFACT_KIND_BINARY);

  Job job;
  internal::v1::CompileJob &compile = *job.mutable_compile();
  compile.set_target(target.getName());
  compile.mutable_kinds()->Add(kinds.begin(), kinds.end());
  *compile.mutable_options() = narrowOptions(request.options, target, kinds);
  compile.set_own_target(request.targets.empty());
  compile.set_library_part(isLibraryPart);
  return job;
}

} // namespace kiln
