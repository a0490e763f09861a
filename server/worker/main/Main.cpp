/// `kiln-worker`: the fork server with the real compiler in it. Only `kilnd` starts it.
#include "pipeline/Compiler.h"
#include "pipeline/FindVendorLibraries.h"
#include "server/worker/JobRunner.h"
#include "server/worker/main/HotPages.h"
#include "server/worker/main/ToolchainId.h"
#include "support/Units.h"
#include "support/Version.h"

#include <absl/strings/strip.h>

#include <cstdlib>
#include <iostream>
#include <malloc.h>
#include <span>

namespace kiln {
namespace {

/// Touches what most kernels need. LLVM and nvJitLink set up much on first use, which workers then inherit.
constexpr std::string_view kWarmUpModule = R"(
gpu.module @m {
  gpu.func @k(%x: memref<?x?xf32>, %n: index) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %row = gpu.global_id x
    %zero = arith.constant 0.0 : f32
    %sum = scf.for %i = %c0 to %n step %c1 iter_args(%partial = %zero) -> f32 {
      %v = memref.load %x[%row, %i] : memref<?x?xf32>
      %next = arith.addf %partial, %v : f32
      scf.yield %next : f32
    }
    %y = math.log1p %sum : f32
    memref.store %y, %x[%row, %c0] : memref<?x?xf32>
    gpu.return
  }
})";

class ChannelObserver : public Compiler::Observer {
public:
  explicit ChannelObserver(JobChannel &channel) : channel(channel) {}
  void stageStarted(std::string_view name) override { channel.startStage(name); }
  [[noreturn]] void abandon(const internal::v1::JobResult &result) override {
    channel.finish(result);
    std::abort();
  }

private:
  JobChannel &channel;
};

class WarmUpObserver : public Compiler::Observer {
public:
  void stageStarted(std::string_view /*name*/) override {}
  [[noreturn]] void abandon(const internal::v1::JobResult &result) override {
    std::cerr << "kiln-worker: the toolchain does not work: " << result.result().diagnostics(0).message() << '\n';
    std::_Exit(EXIT_FAILURE);
  }
};

class CompilerRunner : public JobRunner {
public:
  CompilerRunner(const VendorLibraries &libraries, std::string toolchainId)
      : compiler(libraries), toolchainId(std::move(toolchainId)) {
    warmUp();
    hotPages = HotPages::record([this] { warmUp(); });
  }

  void prepare() override { hotPages.populate(); }

  internal::v1::Toolchain describeToolchain() override {
    internal::v1::Toolchain toolchain;
    toolchain.set_id(toolchainId);
    for (v1::Component &component : compiler.getComponents())
      *toolchain.add_components() = std::move(component);
    return toolchain;
  }

  void run(const internal::v1::Job &job, std::string_view module, JobChannel &channel) override {
    ChannelObserver observer(channel);
    channel.finish(compiler.run(job, module, observer));
  }

private:
  void warmUp() {
    for (const char *target : {"sm_80", "gfx90a", "vulkan"}) {
      internal::v1::Job job;
      job.mutable_compile()->set_target(target);
      job.mutable_compile()->add_kinds(v1::ARTIFACT_KIND_BINARY);
      job.mutable_compile()->mutable_options()->set_opt_level(3);
      WarmUpObserver observer;
      compiler.run(job, kWarmUpModule, observer);
    }
  }

  Compiler compiler;
  std::string toolchainId;
  HotPages hotPages;
};

} // namespace
} // namespace kiln

int main(int argc, char **argv) {
  std::string cudaHome;
  std::string rocmPath;
  for (absl::string_view argument : std::span(argv, argc).subspan(1)) {
    if (absl::ConsumePrefix(&argument, "--cuda-home=")) {
      cudaHome = std::string(argument);
    } else if (absl::ConsumePrefix(&argument, "--rocm-path=")) {
      rocmPath = std::string(argument);
    } else if (argument == "--version") {
      std::cout << "kiln-worker " << kiln::getVersion() << '\n';
      return EXIT_SUCCESS;
    } else {
      std::cerr << "usage: kiln-worker [--cuda-home=DIR] [--rocm-path=DIR]\nkilnd starts this program by itself.\n";
      return 2;
    }
  }

  // The heap then keeps the size that a job needs, so that a spare worker can fault its pages in.
  mallopt(M_MMAP_THRESHOLD, 32 * kiln::kMiB);
  mallopt(M_TRIM_THRESHOLD, 64 * kiln::kMiB);

  kiln::VendorLibraries libraries = kiln::findVendorLibraries(cudaHome, rocmPath);
  absl::StatusOr<std::string> toolchainId = kiln::computeToolchainId(libraries);
  if (!toolchainId.ok()) {
    std::cerr << "kiln-worker: " << toolchainId.status().message() << '\n';
    return EXIT_FAILURE;
  }
  kiln::CompilerRunner runner(libraries, *toolchainId);
  // Taking the compiler apart would only delay the exit.
  std::_Exit(kiln::runForkServer(runner));
}
