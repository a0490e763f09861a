#include "client/ClientOptions.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <cstdlib>

namespace kiln {
namespace {

std::string getVariable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

bool isSwitchedOn(const char *name) {
  bool on = false;
  return absl::SimpleAtob(getVariable(name), &on) && on;
}

std::string findCacheDir() {
  if (std::string named = getVariable("KILN_CACHE_DIR"); !named.empty())
    return named;
  // The XDG specification says to ignore a relative path.
  if (std::string xdg = getVariable("XDG_CACHE_HOME"); xdg.starts_with('/'))
    return xdg + "/kiln";
  std::string home = getVariable("HOME");
  return home.empty() ? "" : home + "/.cache/kiln";
}

} // namespace

ClientOptions ClientOptions::fromEnvironment() {
  ClientOptions options{.server = getVariable("KILN_SERVER"),
                        .cacheDir = findCacheDir(),
                        .access = {.caCert = getVariable("KILN_CA_CERT"),
                                   .clientCert = getVariable("KILN_CLIENT_CERT"),
                                   .clientKey = getVariable("KILN_CLIENT_KEY"),
                                   .serverName = getVariable("KILN_SERVER_NAME"),
                                   .tokenFile = getVariable("KILN_TOKEN_FILE"),
                                   .token = getVariable("KILN_TOKEN"),
                                   .allowPlaintextToken = isSwitchedOn("KILN_ALLOW_PLAINTEXT_TOKEN")}};
  if (std::string time = getVariable("KILN_RETRY_TIME"); !time.empty())
    options.retryTime = parseRetryTime(time);
  return options;
}

absl::Duration parseRetryTime(const std::string &text) {
  absl::Duration time;
  return absl::ParseDuration(absl::StripAsciiWhitespace(text), &time) ? time : -absl::InfiniteDuration();
}

} // namespace kiln
