#include "pipeline/Compiler.h"

#include "pipeline/AttachBinary.h"
#include "pipeline/FatalErrors.h"
#include "pipeline/backend/cuda/CudaBackend.h"
#include "pipeline/backend/cuda/NvFatbin.h"
#include "pipeline/backend/rocm/RocmBackend.h"
#include "pipeline/common/Diagnostics.h"
#include "pipeline/common/ModuleTarget.h"
#include "pipeline/input/Dialects.h"
#include "pipeline/input/OwnTargets.h"
#include "pipeline/input/Passes.h"
#include "pipeline/input/Reader.h"
#include "pipeline/kernel/Passes.h"

#include <llvm/Config/llvm-config.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/IR/Verifier.h>

#include <map>

using namespace mlir;

namespace kiln {

struct Compiler::Tools {
  explicit Tools(const VendorLibraries &libraries)
      : context(getDialects(), MLIRContext::Threading::DISABLED), fatbinWriter(NvFatbin::bind(libraries.nvFatbin)) {
    context.loadAllAvailableDialects();
    // Admission refuses their ops, with a better message than the parser's.
    context.allowUnregisteredDialects();
    context.printOpOnDiagnostic(false);
    backends[Family::Cuda] = createCudaBackend(libraries);
    backends[Family::Rocm] = createRocmBackend(libraries);
  }

  MLIRContext context;
  std::map<Family, std::unique_ptr<Backend>> backends;
  absl::StatusOr<NvFatbin> fatbinWriter;
};

/// One job.
class Compiler::Run {
public:
  Run(Tools &tools, StringRef bytes, Observer &observer)
      : tools(tools), bytes(bytes), observer(observer), result(*output.mutable_result()),
        diagnostics(tools.context, getSubmittedText(bytes), result),
        stages(result, [&observer](std::string_view name) { observer.stageStarted(name); }),
        whole(UnknownLoc::get(&tools.context)) {}

  internal::v1::JobResult run(const internal::v1::Job &job) {
    llvm::ScopedFatalErrorHandler fatalErrors(
        [](void *run, const char *message, bool) { static_cast<Run *>(run)->abandon(message); }, this);
    finish(job.has_compile() ? compile(job.compile()) : job.has_bundle() ? bundle(job.bundle()) : inspect());
    return std::move(output);
  }

private:
  [[noreturn]] void abandon(StringRef message) {
    reportFatalError(device ? *device : nullptr, whole, message);
    finish(failure());
    observer.abandon(output);
  }

  void finish(LogicalResult status) {
    stages.finish();
    if (succeeded(status) && !diagnostics.hasErrors())
      return result.set_outcome(v1::OUTCOME_SUCCEEDED);
    if (!diagnostics.hasErrors())
      emitError(whole) << "the stage '" << stages.getCurrent() << "' could not handle the module and gave no reason";
    if (result.outcome() != v1::OUTCOME_UNAVAILABLE)
      result.set_outcome(v1::OUTCOME_REFUSED);
    result.clear_artifacts();
    result.clear_kernels();
    result.clear_requirements();
  }

  LogicalResult read() {
    stages.start("read");
    host = readModule(tools.context, bytes);
    if (!host)
      return failure();
    stages.start("admit");
    return admit(*host);
  }

  LogicalResult inspect() {
    if (failed(read()))
      return failure();
    FailureOr<std::vector<Target>> targets = readOwnTargets(*host);
    if (failed(targets))
      return failure();
    for (const Target &target : *targets)
      output.add_module_targets(target.getName());
    return success();
  }

  LogicalResult bundle(const internal::v1::BundleJob &job) {
    stages.start("bundle");
    if (!tools.fatbinWriter.ok())
      return reportUnavailable(whole, tools.fatbinWriter.status(), result);
    absl::StatusOr<std::string> fatbin = tools.fatbinWriter->join(job);
    if (!fatbin.ok())
      return emitError(whole, std::string(fatbin.status().message()));
    v1::Artifact &artifact = *result.add_artifacts();
    artifact.set_kind(v1::ARTIFACT_KIND_FATBIN);
    artifact.set_extension("fatbin");
    artifact.set_data(std::move(*fatbin));
    return success();
  }

  /// Settles what the module's own targets say, and verifies what is then left.
  FailureOr<OwnSettings> settleTarget(const Target &target, bool isOwn) {
    FailureOr<OwnSettings> settings = isOwn ? selectOwnTarget(*host, target) : OwnSettings();
    dropOwnTargets(*host);
    setTarget(*host, target);
    (*host)->setAttr(gpu::GPUDialect::getContainerModuleAttrName(), UnitAttr::get(&tools.context));
    if (failed(settings) || failed(verify(*host)))
      return failure();
    return settings;
  }

  /// Moves the kernels to a module of their own, so that passes over them leave the host code alone.
  StringAttr separateDevice(const Target &target) {
    gpu::GPUModuleOp kernels = *host->getOps<gpu::GPUModuleOp>().begin();
    device = ModuleOp::create(kernels.getLoc());
    setTarget(*device, target);
    kernels->moveBefore(device->getBody(), device->end());
    return kernels.getSymNameAttr();
  }

  LogicalResult compile(const internal::v1::CompileJob &job) {
    absl::StatusOr<Target> target = Target::parse(job.target());
    if (!target.ok())
      return emitError(whole, std::string(target.status().message()));
    if (failed(read()))
      return failure();
    FailureOr<OwnSettings> own = settleTarget(*target, job.own_target());
    if (failed(own))
      return failure();
    v1::Options options = job.options();
    options.set_ftz(options.ftz() || own->ftz);
    options.set_fast_math(options.fast_math() || own->fastMath);

    if (failed(stages.run("outline", *host, addOutlinePasses)) || failed(stages.run("check", *host, addCheckPasses)))
      return failure();
    FailureOr<std::vector<KernelInfo>> kernels = describeKernels(*host, *target, options.bare_pointers());
    if (failed(kernels))
      return failure();
    whole = kernels->front().location;
    StringAttr binaryName = separateDevice(*target);
    if (failed(stages.run("rewrite", *device,
                          [&](OpPassManager &passes) { addRewritePasses(passes, options.fast_math()); })))
      return failure();

    auto wants = [&](v1::ArtifactKind kind) { return llvm::is_contained(job.kinds(), kind); };
    for (v1::ArtifactKind kind : {v1::ARTIFACT_KIND_BINARY, v1::ARTIFACT_KIND_ASM, v1::ARTIFACT_KIND_LLVM})
      if (wants(kind) || (kind == v1::ARTIFACT_KIND_BINARY && wants(v1::ARTIFACT_KIND_MLIR)))
        result.add_artifacts()->set_kind(kind);
    Compilation compilation{*target, options, own->ptxVersion, *device, std::move(*kernels), stages, result};
    Backend &backend = *tools.backends.at(target->getFamily());
    if (failed(backend.compile(compilation)))
      return failure();
    for (KernelInfo &kernel : compilation.kernels) {
      if (failed(checkResources(kernel, *target)))
        return failure();
      *result.add_kernels() = std::move(kernel.manifest);
    }

    if (wants(v1::ARTIFACT_KIND_MLIR)) {
      stages.start("attach");
      Attribute object = backend.makeObject(&tools.context, *target, result, result.artifacts(0).data());
      *result.add_artifacts() = attachBinary(*host, binaryName, object, result);
      if (!wants(v1::ARTIFACT_KIND_BINARY))
        result.mutable_artifacts()->DeleteSubrange(0, 1);
    }
    return success();
  }

  Tools &tools;
  StringRef bytes;
  Observer &observer;
  internal::v1::JobResult output;
  v1::Result &result;
  DiagnosticCollector diagnostics;
  StageLog stages;
  /// Where to report what has no place of its own.
  Location whole;
  OwningOpRef<ModuleOp> host;
  OwningOpRef<ModuleOp> device;
};

Compiler::Compiler(const VendorLibraries &libraries) : tools(std::make_unique<Tools>(libraries)) {}

Compiler::~Compiler() = default;

std::vector<v1::Component> Compiler::getComponents() const {
  std::vector<v1::Component> components(1);
  components.front().set_name("LLVM");
  components.front().set_available(true);
  components.front().set_version(LLVM_VERSION_STRING);
  const absl::StatusOr<NvFatbin> &writer = tools->fatbinWriter;
  components.push_back(
      makeComponent("nvFatbin", Family::Cuda, writer.status(), writer.ok() ? writer->getVersion() : ""));
  for (const auto &[family, backend] : tools->backends)
    llvm::append_range(components, backend->getComponents());
  return components;
}

internal::v1::JobResult Compiler::run(const internal::v1::Job &job, std::string_view module, Observer &observer) {
  return Run(*tools, module, observer).run(job);
}

} // namespace kiln
