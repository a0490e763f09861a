/// kilnd: prepares the process, puts the server's parts together, and serves until it is told to stop.

#include "server/daemon/CommandLine.h"
#include "server/service/Quote.h"
#include "server/service/RpcServer.h"
#include "support/Version.h"

#include <absl/synchronization/mutex.h>
#include <fcntl.h>
#include <grpc/support/log.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr int kExitUsage = 2;

/// On top of the time that a running job may still take.
constexpr absl::Duration kDrainSlack = absl::Seconds(10);

void prepareProcess() {
  // If a standard stream were closed, the log could end up in whatever file took its number.
  for (int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", O_RDWR);
  // The socket is private from the moment that it exists.
  umask(S_IRWXG | S_IRWXO);
  // Workers have the same user. This keeps one that escapes from reading other callers' modules.
  prctl(PR_SET_DUMPABLE, 0);
  // Each connection takes a descriptor, and each worker two.
  if (rlimit files; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // A log or a cache that cannot be written is an error, not the end.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // An inherited SIG_IGN would free the fork server's pid while the daemon may still signal it.
  std::signal(SIGCHLD, SIG_DFL);
  // Debian's Abseil otherwise tracks the order of all of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

void startLog(const std::string &level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("kilnd"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(level));
  gpr_set_log_function([](gpr_log_func_args *entry) {
    spdlog::log(entry->severity == GPR_LOG_SEVERITY_ERROR ? spdlog::level::err : spdlog::level::debug, "grpc: {}",
                absl::Utf8SafeCHexEscape(entry->message));
  });
}

/// The first SIGTERM or SIGINT asks for a drain, and a second ends the process at once. This must come before any
/// other thread starts, so that all inherit the mask.
void stopOnSignal(const std::shared_ptr<Lifecycle> &lifecycle) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([lifecycle, signals] {
    int signal = 0;
    sigwait(&signals, &signal);
    lifecycle->requestStop();
    sigwait(&signals, &signal);
    _exit(128 + signal);
  }).detach();
}

absl::StatusOr<std::unique_ptr<WorkerPool>> startWorkers(const Settings &settings) {
  std::error_code error;
  fs::path self = fs::read_symlink("/proc/self/exe", error);
  if (error)
    return absl::ErrnoToStatus(error.value(), "cannot read /proc/self/exe");
  std::vector<std::string> command = {self.replace_filename("kiln-worker")};
  for (auto [variable, flag] : {std::pair("CUDA_HOME", "--cuda-home="), std::pair("ROCM_PATH", "--rocm-path=")})
    if (const char *folder = std::getenv(variable); folder && *folder)
      command.push_back(absl::StrCat(flag, folder));
  return WorkerPool::start({.command = command, .workers = settings.workers, .limits = settings.workerLimits});
}

void announce(const Settings &settings, const std::string &address, const internal::v1::Toolchain &toolchain) {
  for (const v1::Component &component : toolchain.components())
    if (!component.available())
      spdlog::warn("{} is not available: {}", component.name(), component.remedy());
  spdlog::info("serving version={} address={} cache={} workers={} toolchain={}", getVersion(), quoteText(address),
               quoteText(settings.cacheDir), settings.workers, toolchain.id());
  if (!settings.readyFd)
    return;
  dprintf(*settings.readyFd, "%s\n", address.c_str());
  // A standard stream stays taken, for the reason above.
  if (*settings.readyFd <= STDERR_FILENO)
    dup2(FileDescriptor(open("/dev/null", O_RDWR)).get(), *settings.readyFd);
  else
    close(*settings.readyFd);
}

absl::Status serve(const Settings &settings) {
  prepareProcess();
  startLog(settings.logLevel);
  auto lifecycle = std::make_shared<Lifecycle>();
  stopOnSignal(lifecycle);

  // The folder's lock is taken first and released last, so whoever gets it next finds the socket free.
  std::error_code noWorkingFolder;
  absl::StatusOr<CacheFolder> folder = CacheFolder::open(fs::current_path(noWorkingFolder) / settings.cacheDir);
  if (!folder.ok())
    return folder.status();
  Cache cache(*std::move(folder), settings.cacheBytes, settings.memoryCacheBytes);
  absl::StatusOr<std::unique_ptr<WorkerPool>> pool = startWorkers(settings);
  if (!pool.ok())
    return pool.status();
  Scheduler scheduler(cache, **pool);
  ServerParts parts{.cache = cache,
                    .pool = **pool,
                    .scheduler = scheduler,
                    .lifecycle = *lifecycle,
                    .maxModuleBytes = settings.maxModuleBytes};
  absl::StatusOr<std::unique_ptr<RpcServer>> server = RpcServer::start(*settings.listen, parts);
  if (!server.ok())
    return server.status();
  announce(settings, (*server)->getAddress(), *(*pool)->getToolchain());

  lifecycle->waitForStop(settings.idleExit);
  spdlog::info("stopping");
  (*server)->drain(settings.workerLimits.wallTime + kDrainSlack);
  return absl::OkStatus();
}

int fail(const absl::Status &status, int exitStatus) {
  std::fprintf(stderr, "kilnd: error: %s\n", std::string(status.message()).c_str());
  return exitStatus;
}

} // namespace
} // namespace kiln

int main(int argc, char **argv) {
  absl::StatusOr<std::optional<kiln::Settings>> settings = kiln::readSettings(argc, argv);
  if (!settings.ok())
    return kiln::fail(settings.status(), kiln::kExitUsage);
  absl::Status status = *settings ? kiln::serve(**settings) : absl::OkStatus();
  return status.ok() ? EXIT_SUCCESS : kiln::fail(status, EXIT_FAILURE);
}
