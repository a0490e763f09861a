#include "tests/unit/server/Fixtures.h"

#include <fcntl.h>
#include <sys/resource.h>

namespace kiln {
namespace {

using testing::HasSubstr;

class Sandbox : public WorkerTest {
protected:
  Sandbox() { startPool(); }
};

TEST_F(Sandbox, FilesCannotBeOpenedOrSeen) {
  std::string existing = folder / "toolchain";
  EXPECT_EQ(print("open " + existing), "EACCES");
  EXPECT_EQ(print("access " + existing), "EACCES");
  EXPECT_EQ(print("create " + (folder / "new").string()), "EACCES");
  EXPECT_FALSE(std::filesystem::exists(folder / "new"));
}

TEST_F(Sandbox, ForbiddenCallEndsTheJobAndIsNamed) {
  std::pair<std::string, std::string> attempts[] = {
      {"exec", "execve"}, {"socket", "socket"}, {"fork", "clone"},        {"ptrace", "ptrace"},
      {"kill", "kill"},   {"map-code", "mmap"}, {"make-code", "mprotect"}};
  for (const auto &[command, call] : attempts)
    EXPECT_THAT(run("stage link\n" + command),
                failedWith(v1::OUTCOME_CRASHED, "link", "forbidden system call '" + call + "'"));
  EXPECT_EQ(print("print fine"), "fine");
}

TEST_F(Sandbox, ForbiddenCallHasNoEffect) {
  EXPECT_THAT(run("unlink " + (folder / "toolchain").string()), failedWith(v1::OUTCOME_CRASHED, "start", "unlink"));
  EXPECT_TRUE(std::filesystem::exists(folder / "toolchain"));
}

TEST_F(Sandbox, JobCannotLoosenIt) {
  EXPECT_EQ(print("lift-limit"), "EPERM");
  EXPECT_EQ(print("ignore-sigsys"), "EPERM");
}

TEST_F(Sandbox, WorkerInheritsNothing) {
  FileDescriptor leaky(open((folder / "secret").c_str(), O_WRONLY | O_CREAT, S_IRWXU));
  startPool(/*workers=*/3);
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(print("print-descriptors"), "0123");
  EXPECT_EQ(print("print-environment"), "");
}

TEST_F(Sandbox, KernelShowsTheFilterAndTheLimits) {
  std::stop_source stop;
  std::string status;
  std::string limits;
  auto inspect = [&](const std::string &pid) {
    status = readFile("/proc/" + pid + "/status");
    limits = readFile("/proc/" + pid + "/limits");
    stop.request_stop();
  };
  pool->run({.job = makeCompileJob(), .module = "stage-pid\nhang", .onStage = inspect, .stop = stop.get_token()})
      .IgnoreError();
  EXPECT_THAT(status, HasSubstr("Seccomp:\t2"));
  EXPECT_THAT(status, HasSubstr("NoNewPrivs:\t1"));
  EXPECT_THAT(limits, testing::ContainsRegex("Max core file size +0 +0"));
  EXPECT_THAT(limits, testing::ContainsRegex("Max cpu time +65 +66"));
}

TEST_F(Sandbox, StackDoesNotDependOnTheDaemonsLimit) {
  rlimit before;
  getrlimit(RLIMIT_STACK, &before);
  rlimit small{.rlim_cur = kMiB, .rlim_max = before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_STACK, &small), 0);
  startPool(1, {.memoryBytes = 8 * kMiB});
  setrlimit(RLIMIT_STACK, &before);

  EXPECT_EQ(run("recurse " + std::to_string(56 * kMiB)).outcome(), v1::OUTCOME_SUCCEEDED);
  EXPECT_THAT(run("stage read\nrecurse " + std::to_string(65 * kMiB)),
              failedWith(v1::OUTCOME_CRASHED, "read", "SIGSEGV"));
}

} // namespace
} // namespace kiln
