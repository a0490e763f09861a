#include "tests/bench/EmptyService.h"

#include "kiln/v1/compiler_service.grpc.pb.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <poll.h>
#include <sys/socket.h>

namespace kiln {
namespace {

struct FixedAnswer final : v1::CompilerService::Service {
  grpc::Status Compile(grpc::ServerContext *, const v1::CompileRequest *, v1::CompileResponse *response) override {
    *response = answer;
    return grpc::Status::OK;
  }

  v1::CompileResponse answer;
};

[[noreturn]] void runChild(const std::string &address, int control) {
  FixedAnswer service;
  if (!service.answer.ParseFromFileDescriptor(control) || service.answer.results().empty())
    std::_Exit(1);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials()).RegisterService(&service);
  // As in kilnd. With fewer, many calls would pay for starting a thread.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  pollfd hangUp{.fd = control};
  if (server && ::write(control, "", 1) == 1)
    TEMP_FAILURE_RETRY(::poll(&hangUp, 1, -1));
  std::_Exit(0);
}

} // namespace

EmptyService::EmptyService(const std::string &address) {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return;
  control.reset(ends[0]);
  FileDescriptor childEnd(ends[1]);
  if (::fork() == 0) {
    control.reset();
    runChild(address, childEnd.get());
  }
}

absl::Status EmptyService::serve(const v1::CompileResponse &response) {
  char ready;
  if (response.SerializeToFileDescriptor(control.get()) && ::shutdown(control.get(), SHUT_WR) == 0 &&
      ::read(control.get(), &ready, 1) == 1)
    return absl::OkStatus();
  return absl::InternalError("the empty service did not start");
}

} // namespace kiln
