#include "client/cli/Commands.h"
#include "client/cli/Console.h"
#include "client/cli/Text.h"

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

} // namespace

void addServerCommand(Command &program) {
  Command &server = program.addSubcommand("server", "Start or stop the local daemon");
  server.addSubcommand("start", "Start it unless it runs, and print its address").setAction(runStart);
  server.addSubcommand("stop", "Let it finish its calls and exit").setAction(runStop);
}

} // namespace kiln
