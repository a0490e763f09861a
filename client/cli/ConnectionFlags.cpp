#include "client/cli/ConnectionFlags.h"

#include "client/cli/CommandLine.h"

namespace kiln {
namespace {

struct AccessFlag {
  const char *name;
  const char *placeholder;
  std::string AccessOptions::*field;
  const char *help;
};

// There is none for the token itself, since any user can read a command line.
constexpr AccessFlag kAccessFlags[] = {
    {"--ca-cert", "FILE", &AccessOptions::caCert, "Use TLS, and trust these authorities instead of the system's"},
    {"--client-cert", "FILE", &AccessOptions::clientCert, "Use TLS, and show this certificate"},
    {"--client-key", "FILE", &AccessOptions::clientKey, "Its key, if that is in another file"},
    {"--server-name", "NAME", &AccessOptions::serverName, "The name in the server's certificate; by default, its host"},
    {"--token-file", "FILE", &AccessOptions::tokenFile, "Send the token in this file; by default, KILN_TOKEN"},
};

} // namespace

void ConnectionFlags::addTo(Command &command) {
  command.addOption("--server", "ADDRESS,...", server,
                    "unix:PATH, HOST:PORT or tls://HOST:PORT; by default, a local daemon");
  command.addOption("--retry-time", "TIME", retryTime, "How long to wait for a full or lost server; by default, 2m");
  for (const AccessFlag &flag : kAccessFlags)
    command.addOption(flag.name, flag.placeholder, access.*flag.field, flag.help);
  command.addFlag("--allow-plaintext-token", access.allowPlaintextToken,
                  "Let the token leave this machine without TLS");
}

ClientOptions ConnectionFlags::makeOptions() const {
  ClientOptions options = ClientOptions::fromEnvironment();
  if (!server.empty())
    options.server = server;
  if (!retryTime.empty())
    options.retryTime = parseRetryTime(retryTime);
  // The environment's key belongs to the environment's certificate.
  if (!access.clientCert.empty() && !options.access.clientCert.empty())
    options.access.clientKey.clear();
  for (const AccessFlag &flag : kAccessFlags) {
    if (!(access.*flag.field).empty())
      options.access.*flag.field = access.*flag.field;
  }
  options.access.allowPlaintextToken |= access.allowPlaintextToken;
  return options;
}

} // namespace kiln
