#include "tests/bench/Programs.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/substitute.h>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

namespace fs = std::filesystem;

namespace kiln {
namespace {

constexpr char kLlvmBin[] = "/usr/lib/llvm-22/bin/";

// $0 is the chip and $1 the toolkit's folder.
constexpr char kCudaPipeline[] = "builtin.module(gpu-kernel-outlining,nvvm-attach-target{chip=$0 features=+ptx78 O=3},"
                                 "gpu.module(convert-scf-to-cf,convert-gpu-to-nvvm,reconcile-unrealized-casts),"
                                 "gpu-module-to-binary{format=bin toolkit=\"$1\"})";
// With `math` among the dialects, its ops would become intrinsics that the backend lacks, and not library calls.
constexpr char kRocmPipeline[] = "builtin.module(gpu-kernel-outlining,rocdl-attach-target{chip=$0 O=3},"
                                 "gpu.module(convert-scf-to-cf,convert-gpu-to-rocdl{chipset=$0 "
                                 "allowed-dialects=arith,cf,func,index,memref,ub,vector},reconcile-unrealized-casts),"
                                 "gpu-module-to-binary{format=bin toolkit=\"$1\"})";

/// Lays Debian's device libraries and linker out as ROCm's own installer would.
fs::path makeRocmToolkit(const fs::path &folder) {
  fs::path toolkit = folder / "rocm";
  fs::create_directories(toolkit / "llvm/bin");
  fs::create_symlink(fs::path(kLlvmBin) / "ld.lld", toolkit / "llvm/bin/ld.lld");
  fs::create_symlink("/usr/lib/x86_64-linux-gnu/amdgcn", toolkit / "amdgcn");
  return toolkit;
}

/// The contents of the first `gpu.object` in `mlir`, where a byte is itself, `\\` or `\` and two hexadecimal digits.
std::string extractBinary(const std::string &mlir) {
  constexpr std::string_view kOpening = "bin = \"";
  std::string binary;
  size_t at = mlir.find(kOpening);
  if (at == std::string::npos)
    return binary;
  for (at += kOpening.size(); at + 2 < mlir.size() && mlir[at] != '"'; ++at) {
    if (mlir[at] != '\\') {
      binary += mlir[at];
    } else if (mlir[at + 1] == '\\') {
      binary += mlir[++at];
    } else {
      binary += absl::HexStringToBytes(mlir.substr(at + 1, 2));
      at += 2;
    }
  }
  return binary;
}

absl::Status checkLinked(const std::string &binary, const fs::path &folder) {
  if (!binary.starts_with("\177ELF"))
    return absl::InternalError("mlir-opt made no ELF file");
  std::ofstream(folder / "baseline.elf") << binary;
  absl::Status status = runProgram({fs::path(kLlvmBin) / "llvm-nm", "-u", folder / "baseline.elf"}, folder / "symbols");
  std::string undefined = readWhole(folder / "symbols");
  for (const char *prefix : {"__nv_", "__ocml_", "__ockl_", "__oclc_"}) {
    if (absl::StrContains(undefined, prefix))
      return absl::InternalError("mlir-opt did not link the device library:\n" + undefined);
  }
  return status;
}

} // namespace

std::string getKilnProgram(const std::string &name) { return KILN_BUILD_DIR "/bin/" + name; }

absl::Status runProgram(CommandWords command, const fs::path &log) {
  std::vector<char *> arguments;
  for (std::string &word : command)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  int error = ::posix_spawn(&child, arguments.front(), &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error)
    return absl::ErrnoToStatus(error, "cannot run " + command.front());
  int status = 0;
  if (::waitpid(child, &status, 0) != child || status != 0)
    return absl::InternalError(command.front() + " failed:\n" + readWhole(log));
  return absl::OkStatus();
}

absl::StatusOr<CommandWords> prepareMlirOpt(const std::string &input, const std::string &target,
                                            const fs::path &folder) {
  std::string pipeline = target.starts_with("sm_")
                             ? absl::Substitute(kCudaPipeline, target, KILN_BUILD_DIR "/bench/nvidia/cu13")
                             : absl::Substitute(kRocmPipeline, target, makeRocmToolkit(folder).string());
  // Starting its threads costs more than they save on one small module.
  CommandWords command = {fs::path(kLlvmBin) / "mlir-opt", "--mlir-disable-threading", "--pass-pipeline=" + pipeline,
                          input};
  absl::Status status = runProgram(command, folder / "baseline.mlir");
  if (status.ok())
    status = checkLinked(extractBinary(readWhole(folder / "baseline.mlir")), folder);
  if (!status.ok())
    return status;
  return command;
}

std::string readWhole(const fs::path &path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str();
}

} // namespace kiln
