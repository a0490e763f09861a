#include "client/LocalDaemon.h"

#include "client/PrivateFolder.h"
#include "support/Sha256.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>

namespace fs = std::filesystem;

namespace kiln {
namespace {

constexpr char kRecordFormat[] = "kiln-daemon-1";
constexpr char kIdleExit[] = "30m";
constexpr absl::Duration kStartPatience = absl::Minutes(1);
/// Above the time that one job may take by default, since a daemon finishes its jobs before it exits.
constexpr absl::Duration kStopPatience = absl::Seconds(90);

/// Describes the failure that `errno` holds.
absl::Status failure(const char *action, const fs::path &path) {
  const char *cause = std::strerror(errno);
  return absl::UnavailableError(absl::StrCat("cannot ", action, " ", path.string(), ": ", cause));
}

fs::path findProgram() {
  std::error_code error;
  std::vector<std::string> folders = {fs::read_symlink("/proc/self/exe", error).parent_path()};
  if (const char *path = std::getenv("PATH")) {
    for (absl::string_view folder : absl::StrSplit(path, ':', absl::SkipEmpty()))
      folders.emplace_back(folder);
  }
  for (const std::string &folder : folders) {
    if (fs::path candidate = fs::path(folder) / "kilnd"; ::access(candidate.c_str(), X_OK) == 0)
      return candidate;
  }
  return {};
}

/// This process's, without what would lock its own clients out of the daemon, open it to others, or give it a secret.
std::vector<std::string> getDaemonEnvironment() {
  // A config file may hold the same settings. `kiln` sets gRPC's verbosity for itself alone.
  constexpr std::string_view kWithheld[] = {
      "KILN_CONFIG", "KILN_INSECURE", "KILN_METRICS_LISTEN", "KILN_TLS_CERT",   "KILN_TLS_CLIENT_CA", "KILN_TLS_KEY",
      "KILN_TOKENS", "KILN_TOKEN",    "KILN_TOKEN_FILE",     "KILN_CLIENT_KEY", "GRPC_VERBOSITY"};
  std::vector<std::string> kept;
  for (char **next = environ; *next; ++next) {
    if (std::string_view entry = *next; std::ranges::count(kWithheld, entry.substr(0, entry.find('='))) == 0)
      kept.emplace_back(entry);
  }
  return kept;
}

/// The id of the process that listens on `socket`, which is 0 if it lives in another namespace.
std::optional<pid_t> findListener(const fs::path &socket) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
  FileDescriptor probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // EAGAIN means a listener whose backlog is full.
  if (::connect(probe.get(), reinterpret_cast<sockaddr *>(&address), sizeof(address)) != 0 && errno != EAGAIN)
    return std::nullopt;
  ucred peer{};
  socklen_t size = sizeof(peer);
  ::getsockopt(probe.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

/// True once `pipe` has something to read, and false if it is closed without that or stays silent.
bool waitUntilReady(const FileDescriptor &pipe) {
  pollfd request{.fd = pipe.get(), .events = POLLIN};
  TEMP_FAILURE_RETRY(::poll(&request, 1, static_cast<int>(absl::ToInt64Milliseconds(kStartPatience))));
  return (request.revents & POLLIN) != 0;
}

std::string readTail(const fs::path &log) {
  constexpr size_t kBytes = 2000;
  std::string text;
  std::getline(std::ifstream(log), text, '\0');
  absl::StripAsciiWhitespace(&text);
  return text.substr(text.size() - std::min(text.size(), kBytes));
}

} // namespace

absl::StatusOr<LocalDaemon> LocalDaemon::locate(const std::string &cacheDir, const std::string &program) {
  if (cacheDir.empty())
    return absl::InvalidArgumentError("the local daemon has no cache folder; set KILN_CACHE_DIR or HOME");
  // Every spelling of a folder must lead to the same daemon, before and after the folder is created.
  std::error_code error;
  LocalDaemon daemon;
  if (fs::path absolute = fs::absolute(cacheDir, error); !error)
    daemon.stateDir = fs::weakly_canonical(absolute, error) / "daemon";
  if (error)
    return absl::InvalidArgumentError("cannot use the cache folder " + cacheDir + ": " + error.message());
  daemon.cacheDir = daemon.stateDir.parent_path();

  daemon.socket = daemon.stateDir / "socket";
  // gRPC splits a path at commas, however they are escaped.
  if (daemon.socket.native().size() >= sizeof(sockaddr_un::sun_path) ||
      daemon.socket.native().find(',') != std::string::npos)
    daemon.socket = absl::StrCat("/tmp/kiln-", ::geteuid(), "/", toHex(sha256(daemon.cacheDir.native())));

  // kilnd runs the worker that is beside its real file.
  if (fs::path found = program.empty() ? findProgram() : fs::path(program); !found.empty())
    daemon.program = fs::weakly_canonical(fs::absolute(found, error), error);
  return daemon;
}

std::string LocalDaemon::getAddress() const { return "unix:" + socket.native(); }

bool LocalDaemon::looksCurrent() const {
  // A client that has no kilnd of its own makes do with any.
  return isPrivate(socket.parent_path()) && (program.empty() || readRecord().build == describeBuild());
}

absl::Status LocalDaemon::checkRunning() const {
  if (isPrivate(socket.parent_path()) && findListener(socket))
    return absl::OkStatus();
  return absl::UnavailableError("no local daemon is running for " + cacheDir.native());
}

absl::Status LocalDaemon::ensureRunning() const {
  absl::StatusOr<FileDescriptor> lock = lockStart();
  if (!lock.ok())
    return lock.status();
  if (looksCurrent() && findListener(socket))
    return absl::OkStatus();
  if (program.empty())
    return absl::UnavailableError("cannot find kilnd beside this program or on PATH; install it, or name a server");
  if (absl::StatusOr<bool> ended = endProcess(); !ended.ok())
    return ended.status();
  return startProcess();
}

absl::StatusOr<bool> LocalDaemon::stop() const {
  if (!isPrivate(stateDir) && !checkRunning().ok())
    return false;
  absl::StatusOr<FileDescriptor> lock = lockStart();
  if (!lock.ok())
    return lock.status();
  return endProcess();
}

std::string LocalDaemon::describeBuild() const {
  std::string description;
  for (const fs::path &file : {program, program.parent_path() / "kiln-worker"}) {
    struct stat info{};
    ::stat(file.c_str(), &info);
    absl::StrAppend(&description, info.st_dev, " ", info.st_ino, " ", info.st_size, " ", info.st_mtim.tv_sec, " ",
                    info.st_mtim.tv_nsec, "\n");
  }
  // These choose the vendors' libraries, so they are as much a part of the compiler as the programs are.
  for (const char *name : {"CUDA_HOME", "ROCM_PATH"})
    absl::StrAppend(&description, absl::NullSafeStringView(std::getenv(name)), "\n");
  return toHex(sha256(description));
}

LocalDaemon::Record LocalDaemon::readRecord() const {
  Record record;
  std::string format;
  std::ifstream file(stateDir / "record");
  file >> format >> record.process.id >> record.process.startTime >> record.build;
  return file && format == kRecordFormat ? record : Record{};
}

absl::StatusOr<FileDescriptor> LocalDaemon::lockStart() const {
  // Whoever can write to the socket's folder can pose as the daemon, and hand back code of their own.
  for (const fs::path &folder : {stateDir, socket.parent_path()}) {
    if (absl::Status created = createPrivateFolder(folder); !created.ok())
      return created;
  }
  fs::path path = stateDir / "start.lock";
  FileDescriptor lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!lock || TEMP_FAILURE_RETRY(::flock(lock.get(), LOCK_EX)) != 0)
    return failure("lock", path);
  return lock;
}

absl::StatusOr<bool> LocalDaemon::endProcess() const {
  // One that no longer listens may still hold the cache: it is exiting, or its socket was removed.
  std::optional<Process> listener = Process::find(findListener(socket).value_or(0));
  Process process = listener ? *listener : readRecord().process;
  if (!process.isRunning())
    return false;
  if (!process.end(SIGTERM, kStopPatience))
    return absl::UnavailableError(absl::StrCat("the local daemon, process ", process.id, ", has not exited after ",
                                               absl::FormatDuration(kStopPatience)));
  return true;
}

absl::Status LocalDaemon::startProcess() const {
  fs::path logPath = stateDir / "kilnd.log";
  std::error_code noEarlierLog;
  fs::rename(logPath, stateDir / "kilnd.log.1", noEarlierLog);
  FileDescriptor log(::open(logPath.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR));
  int ends[2];
  if (!log || ::pipe2(ends, O_CLOEXEC) != 0)
    return failure("open", logPath);
  FileDescriptor ready(ends[0]);
  FileDescriptor readyWriter(ends[1]);

  std::vector<std::string> command = {
      program, "--listen", getAddress(), "--cache-dir", cacheDir, "--ready-fd", std::to_string(kExtraDescriptor)};
  // kilnd takes an empty variable for none, and would never exit.
  if (absl::NullSafeStringView(std::getenv("KILN_IDLE_EXIT")).empty())
    command.insert(command.end(), {"--idle-exit", kIdleExit});
  // Taken first, so that a build that lands during the start counts as newer than this daemon.
  std::string build = describeBuild();
  absl::StatusOr<Process> process =
      startDetached(std::move(command), getDaemonEnvironment(), log.get(), readyWriter.get());
  if (!process.ok())
    return absl::UnavailableError(process.status().message());
  readyWriter.reset();

  // Written before the wait, so that the daemon is known even if this process is killed. A reader that sees only part
  // of it takes the start lock and reads it again.
  std::ofstream record(stateDir / "record");
  record << kRecordFormat << ' ' << process->id << ' ' << process->startTime << ' ' << build << '\n';
  record.close();
  absl::Status status = record ? absl::OkStatus() : failure("write", stateDir / "record");
  if (status.ok() && waitUntilReady(ready))
    return status;

  // A daemon that gives up may close the pipe before it has said why. Signal 0 only waits.
  if (!process->end(0, absl::Seconds(1)))
    process->end(SIGKILL, kStopPatience);
  if (!status.ok())
    return status;
  std::string tail = readTail(logPath);
  return absl::UnavailableError(
      absl::StrCat(program.native(), " did not start", tail.empty() ? ", and did not say why" : ":\n", tail));
}

} // namespace kiln
