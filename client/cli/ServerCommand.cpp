#include "client/cli/Commands.h"
#include "client/cli/Console.h"
#include "client/cli/Readiness.h"
#include "client/cli/Text.h"

#include <cstdlib>

namespace kiln {
namespace {

ExitStatus runStart(Client &client) {
  if (absl::Status started = client.startDaemon(); !started.ok())
    return reportError(started);
  return printOutput(escapeText(client.getAddress()) + '\n');
}

ExitStatus runStop(Client &client) {
  absl::StatusOr<bool> stopped = client.stopServer();
  if (!stopped.ok())
    return reportError(stopped.status());
  printMessage(*stopped ? "stopped " + escapeText(client.getAddress()) + '\n' : "no local daemon is running\n");
  return ExitStatus::Done;
}

void addReadyCommand(Command &server) {
  Command &command = server.addSubcommand("ready", "Exit with 0 if a server is ready for calls, and else with 1");
  auto address = std::make_shared<std::string>(absl::NullSafeStringView(std::getenv("KILN_METRICS_LISTEN")));
  command.addOption("--metrics-listen", "HOST:PORT", *address, "Its metrics port; by default, KILN_METRICS_LISTEN");
  command.setLocalAction([address] {
    absl::Status ready = checkReady(*address);
    // Container engines know no other status for a failed health check.
    return ready.ok() ? ExitStatus::Done : reportError(ready, ExitStatus::Refused);
  });
}

} // namespace

void addServerCommand(Command &program) {
  Command &server = program.addSubcommand("server", "Start or stop the local daemon, or check a server");
  server.addSubcommand("start", "Start it unless it runs, and print its address").setAction(runStart);
  server.addSubcommand("stop", "Let it finish its calls and exit").setAction(runStop);
  addReadyCommand(server);
}

} // namespace kiln
