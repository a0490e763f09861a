#include "server/worker/ForkServerHandle.h"

#include "server/worker/Protocol.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

namespace kiln {
namespace {

/// Enough to read the toolchain from a cold network disk.
constexpr std::chrono::seconds kStartTime(120);
constexpr int kExitMilliseconds = 2000;
constexpr uint64_t kMaxToolchainBytes = 1 * kMiB;

/// The daemon enforces the time limit. The kernel's limit, this much later, is for a daemon that has been stopped.
constexpr int kCpuGraceSeconds = 5;

struct SocketPair {
  FileDescriptor ours;
  FileDescriptor theirs;
};

absl::StatusOr<SocketPair> createSocketPair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return absl::ErrnoToStatus(errno, "cannot create a socket");
  return SocketPair{.ours = FileDescriptor(ends[0]), .theirs = FileDescriptor(ends[1])};
}

absl::StatusOr<pid_t> spawn(std::vector<std::string> command, int control) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, control, kInheritedSocket);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, kInheritedSocket + 1);

  // In a group of their own, workers do not see the Ctrl-C that asks the daemon to finish their jobs.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<char *> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string &argument : command)
    arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  char *environment[] = {nullptr};

  pid_t pid = 0;
  int error = posix_spawn(&pid, arguments.front(), &files, &attributes, arguments.data(), environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0)
    return absl::ErrnoToStatus(error, "cannot run " + command.front());
  return pid;
}

} // namespace

absl::StatusOr<std::unique_ptr<ForkServerHandle>> ForkServerHandle::start(const std::vector<std::string> &command) {
  absl::StatusOr<SocketPair> control = createSocketPair();
  if (!control.ok())
    return control.status();
  absl::StatusOr<pid_t> pid = spawn(command, control->theirs.get());
  if (!pid.ok())
    return pid.status();
  control->theirs.reset();

  std::unique_ptr<ForkServerHandle> server(new ForkServerHandle(*pid, std::move(control->ours)));
  absl::StatusOr<std::string> toolchain = Channel(server->control.get(), Channel::Clock::now() + kStartTime)
                                              .receiveFrame(FrameKind::Toolchain, kMaxToolchainBytes);
  if (!toolchain.ok())
    return absl::UnavailableError(absl::StrCat(command.front(), " did not start: ", toolchain.status().message()));
  if (!server->toolchain.ParseFromString(*toolchain) || server->toolchain.id().empty())
    return absl::UnavailableError(absl::StrCat(command.front(), " did not describe its toolchain"));
  return server;
}

ForkServerHandle::~ForkServerHandle() {
  // Given the time, it reaps its workers before it exits.
  shutdown(control.get(), SHUT_WR);
  pollfd closed{.fd = control.get(), .events = POLLIN};
  poll(&closed, 1, kExitMilliseconds);
  kill(pid, SIGKILL);
  // The whole group: in a container the daemon is often process 1, and inherits a dead fork server's workers.
  while (waitpid(-pid, nullptr, 0) > 0 || errno == EINTR) {
  }
}

// After its toolchain it sends nothing.
bool ForkServerHandle::isAlive() const { return !isReadable(control.get()); }

absl::StatusOr<WorkerSockets> ForkServerHandle::forkWorker(const WorkerLimits &limits) const {
  absl::StatusOr<SocketPair> job = createSocketPair();
  if (!job.ok())
    return job.status();
  absl::StatusOr<SocketPair> lifeline = createSocketPair();
  if (!lifeline.ok())
    return lifeline.status();

  ForkRequest request{.memoryBytes = limits.memoryBytes,
                      .cpuSeconds = static_cast<uint64_t>(absl::ToInt64Seconds(limits.wallTime) + kCpuGraceSeconds)};
  int sockets[] = {job->theirs.get(), lifeline->theirs.get()};
  iovec data{.iov_base = &request, .iov_len = sizeof(request)};
  alignas(cmsghdr) char extra[CMSG_SPACE(sizeof(sockets))] = {};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = extra, .msg_controllen = sizeof(extra)};
  cmsghdr *rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(sizeof(sockets));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), sockets, sizeof(sockets));

  // A burst of requests can fill the socket for a moment.
  pollfd writable{.fd = control.get(), .events = POLLOUT};
  poll(&writable, 1, kExitMilliseconds);
  if (sendmsg(control.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0)
    return WorkerSockets{.job = std::move(job->ours), .lifeline = std::move(lifeline->ours)};
  if (errno == EPIPE || errno == ECONNRESET || errno == EAGAIN)
    return absl::AbortedError("the fork server has stopped");
  return absl::ErrnoToStatus(errno, "cannot ask for a worker");
}

} // namespace kiln
