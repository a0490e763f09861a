#include "client/Client.h"

#include "client/Process.h"
#include "support/Units.h"
#include "tests/unit/client/TemporaryFolder.h"

#include <absl/time/clock.h>
#include <gmock/gmock.h>

#include <csignal>
#include <latch>
#include <thread>

namespace kiln {
namespace {

/// A client of a real local daemon.
class ClientTest : public testing::Test {
protected:
  ClientTest() {
    request.set_module("gpu.module @m { gpu.func @k() kernel { gpu.return } }\n");
    request.add_targets("gfx942");
  }
  ~ClientTest() override { EXPECT_TRUE(client->stopServer().ok()); }

  Process findDaemon() { return Process::find(static_cast<pid_t>(client->getStatus().value().pid())).value(); }

  v1::Source compileAndGetSource(const CompileCallOptions &options = {}) {
    absl::StatusOr<v1::CompileResponse> response = client->compile(request, options);
    EXPECT_EQ(response.status(), absl::OkStatus());
    bool succeeded = response.ok() && response->outcome() == v1::OUTCOME_SUCCEEDED;
    return succeeded ? response->results(0).source() : v1::SOURCE_UNSPECIFIED;
  }

  TemporaryFolder folder;
  std::unique_ptr<Client> client = Client::create({.cacheDir = folder.path, .daemonProgram = KILND}).value();
  v1::CompileRequest request;
};

TEST_F(ClientTest, OnlyCallsThatNeedADaemonStartOne) {
  EXPECT_TRUE(absl::IsUnavailable(client->getStatus().status()));
  EXPECT_FALSE(client->stopServer().value());
  EXPECT_TRUE(std::filesystem::is_empty(folder.path));
  EXPECT_EQ(compileAndGetSource(), v1::SOURCE_COMPILED);
  EXPECT_TRUE(client->stopServer().value());
}

TEST_F(ClientTest, ThreadsShareOneDaemonAndOneCompile) {
  constexpr int kThreads = 16;
  std::latch start(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread &thread : threads) {
    thread = std::jthread([&] {
      start.arrive_and_wait();
      EXPECT_NE(compileAndGetSource(), v1::SOURCE_UNSPECIFIED);
    });
  }
  threads.clear();
  EXPECT_EQ(client->getStatus().value().jobs_started(), 1);
  EXPECT_EQ(client->getCacheStats().value().memory().entries(), 1);
}

TEST_F(ClientTest, OutlivesItsDaemon) {
  EXPECT_EQ(compileAndGetSource(), v1::SOURCE_COMPILED);
  ASSERT_TRUE(findDaemon().end(SIGTERM, absl::Minutes(1)));
  EXPECT_EQ(compileAndGetSource(), v1::SOURCE_DISK);
}

TEST_F(ClientTest, CallThatTheDaemonDiesUnderIsMadeAgain) {
  ASSERT_EQ(client->startDaemon(), absl::OkStatus());
  Process first = findDaemon();
  request.set_no_cache(true);
  // So many kernels that the job is still running when its first progress arrives.
  std::string module = "gpu.module @m {\n";
  for (int i = 0; i < 200; ++i)
    module += "gpu.func @k" + std::to_string(i) + "() kernel { gpu.return }\n";
  request.set_module(module + "}\n");
  auto killFirst = [&](const v1::Progress &) { first.end(SIGKILL, absl::Minutes(1)); };
  EXPECT_EQ(compileAndGetSource({.onProgress = killFirst}), v1::SOURCE_COMPILED);
  EXPECT_FALSE(first.isRunning());
}

TEST_F(ClientTest, CallToANamedServerThatFallsSilentEnds) {
  ASSERT_EQ(client->startDaemon(), absl::OkStatus());
  Process daemon = findDaemon();
  ClientOptions options{
      .server = client->getAddress(), .retryTime = absl::ZeroDuration(), .keepaliveTime = absl::Seconds(1)};
  std::unique_ptr<Client> named = Client::create(options).value();
  EXPECT_EQ(named->getStatus().status(), absl::OkStatus());
  ::kill(daemon.id, SIGSTOP);
  EXPECT_THAT(named->compile(request).status().ToString(), testing::HasSubstr("keepalive"));
  ::kill(daemon.id, SIGCONT);
}

TEST_F(ClientTest, ProgressNamesTheTargetOnTheCallingThread) {
  std::vector<std::string> targets;
  compileAndGetSource({.onProgress = [&, caller = std::this_thread::get_id()](const v1::Progress &progress) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    targets.push_back(progress.target());
  }});
  EXPECT_THAT(targets, testing::AllOf(testing::Not(testing::IsEmpty()), testing::Each("gfx942")));
}

TEST_F(ClientTest, UnaryAndStreamedCallsSendTheSameRequest) {
  request.mutable_options()->set_opt_level(1);
  EXPECT_EQ(compileAndGetSource(), v1::SOURCE_COMPILED);
  EXPECT_EQ(compileAndGetSource({.onProgress = [](const v1::Progress &) {}}), v1::SOURCE_MEMORY);
}

TEST_F(ClientTest, StreamedCallDropsNoFieldThatItDoesNotKnow) {
  v1::CompileRequest::GetReflection()->MutableUnknownFields(&request)->AddVarint(/*number=*/99, 1);
  EXPECT_TRUE(absl::IsInvalidArgument(client->compile(request, {.onProgress = [](const v1::Progress &) {}}).status()));
}

TEST_F(ClientTest, ModuleAndResponseMayExceedGrpcsUsualLimit) {
  const std::string padding(5 * kMiB, 'x');
  request.set_module("module attributes {test.padding = \"" + padding + "\"} {\n" + request.module() + "}\n");
  request.add_kinds(v1::ARTIFACT_KIND_MLIR);
  v1::CompileResponse response = client->compile(request).value();
  ASSERT_EQ(response.outcome(), v1::OUTCOME_SUCCEEDED);
  EXPECT_NE(response.results(0).artifacts(0).data().find(padding), std::string::npos);
}

TEST_F(ClientTest, PassedDeadlineEndsTheCall) {
  EXPECT_TRUE(absl::IsDeadlineExceeded(client->compile(request, {.deadline = absl::Now()}).status()));
}

TEST(Client, AddressMustBeASocketOrAHostAndPort) {
  for (const char *address : {"unix:", "host", "host:", ":80", "host:0", "host:65536", "http://host:80"})
    EXPECT_TRUE(absl::IsInvalidArgument(Client::create({.server = address}).status())) << address;
  for (const char *address : {"unix:relative", "unix:/a b%?#", "host:1", "[::1]:65535"})
    EXPECT_EQ(Client::create({.server = address}).status(), absl::OkStatus()) << address;
}

TEST(Process, ReusedIdIsAnotherProcess) {
  Process self = Process::find(::getpid()).value();
  EXPECT_TRUE(self.isRunning());
  Process earlier{.id = self.id, .startTime = self.startTime - 1};
  EXPECT_TRUE(earlier.end(SIGKILL, absl::ZeroDuration()));
}

} // namespace
} // namespace kiln
