#include "client/cli/FaultGuard.h"

#include "client/cli/ExitStatus.h"
#include "client/cli/Files.h"
#include "support/Units.h"

#include <unistd.h>

#include <csignal>

namespace kiln {
namespace {

void reportFault(int signal) {
  writeAll(STDERR_FILENO, "kiln: error: the program faulted: ");
  writeAll(STDERR_FILENO, signal == SIGFPE ? "an integer division by zero, or one that overflows\n"
                          : signal == SIGILL || signal == SIGTRAP ? "a trap, or an instruction that this CPU lacks\n"
                                                                  : "an access out of bounds, or a full stack\n");
  ::_exit(static_cast<int>(ExitStatus::Device));
}

} // namespace

void exitOnFault() {
  static char handlerStack[128 * kKiB];
  stack_t stack = {.ss_sp = handlerStack, .ss_size = sizeof(handlerStack)};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_handler = reportFault;
  action.sa_flags = SA_ONSTACK;
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP})
    ::sigaction(signal, &action, nullptr);
}

} // namespace kiln
