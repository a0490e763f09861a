#include "server/service/Plan.h"

#include "server/service/Options.h"
#include "support/ByteSize.h"

#include <absl/strings/str_cat.h>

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

class Plan {
public:
  Plan(Scheduler &scheduler, const Request &request, std::string module, const Caller &caller)
      : scheduler(scheduler), request(request), caller(caller),
        module(std::make_shared<const std::string>(std::move(module))), moduleDigest(sha256(*this->module)),
        targets(request.targets) {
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
    absl::StatusOr<std::vector<Answer>> answers = scheduler.run({makeTask(std::move(job))}, caller);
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
    tasks.reserve(targets.size());
    for (const Target &target : targets)
      tasks.push_back(makeTask(makeCompileJob(target)));
    absl::StatusOr<std::vector<Answer>> answers = scheduler.run(std::move(tasks), caller);
    if (!answers.ok())
      return answers.status();
    std::set<v1::ArtifactKind> ownKinds = request.kinds;
    if (joinsLibrary())
      ownKinds.erase(v1::ARTIFACT_KIND_LIBRARY);
    for (size_t i = 0; i < targets.size(); ++i) {
      absl::Status status = report((*answers)[i], targets[i].getName(), ownKinds, *response.add_results());
      if (!status.ok())
        return status;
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
      if (isFatbin ? !isInFatbin(targets[i]) : !joinsLibrary())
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
    absl::StatusOr<std::vector<Answer>> answers = scheduler.run(std::move(tasks), caller);
    return answers.ok() ? report(answers->front(), name, request.kinds, *response.add_bundles()) : answers.status();
  }

  bool isInFatbin(const Target &target) const {
    return request.kinds.contains(v1::ARTIFACT_KIND_FATBIN) && target.getFamily() == Family::Cuda;
  }

  bool joinsLibrary() const { return targets.size() > 1 && request.kinds.contains(v1::ARTIFACT_KIND_HEADER); }

  Job makeCompileJob(const Target &target) const {
    std::set<v1::ArtifactKind> kinds = request.kinds;
    kinds.erase(v1::ARTIFACT_KIND_FATBIN);
    if (joinsLibrary()) {
      kinds.erase(v1::ARTIFACT_KIND_HEADER);
      kinds.insert(v1::ARTIFACT_KIND_LIBRARY);
    }
    // A target that has nothing to return is still compiled, for its kernels and diagnostics.
    if (isInFatbin(target) || kinds.empty())
      kinds.insert(v1::ARTIFACT_KIND_BINARY);

    Job job;
    internal::v1::CompileJob &compile = *job.mutable_compile();
    compile.set_target(target.getName());
    compile.mutable_kinds()->Add(kinds.begin(), kinds.end());
    *compile.mutable_options() = narrowOptions(request.options, target, kinds);
    compile.set_own_target(request.targets.empty());
    compile.set_library_part(joinsLibrary());
    return job;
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
    v1::Diagnostic &error = *response.add_diagnostics();
    error.set_severity(v1::SEVERITY_ERROR);
    error.set_message(message);
    error.mutable_location()->set_submitted(true);
  }

  Scheduler &scheduler;
  const Request &request;
  const Caller &caller;
  const std::shared_ptr<const std::string> module;
  const Digest moduleDigest;
  std::vector<Target> targets;
  v1::CompileResponse response;
  uint64_t responseBytes = 0;
};

} // namespace

absl::StatusOr<v1::CompileResponse> compileModule(Scheduler &scheduler, const Request &request, std::string module,
                                                  const Caller &caller) {
  return Plan(scheduler, request, std::move(module), caller).run();
}

} // namespace kiln
