#include "server/service/ListenAddress.h"

#include "server/service/Quote.h"
#include "support/FileDescriptor.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <arpa/inet.h>
#include <sys/stat.h>
#include <sys/un.h>

namespace kiln {

absl::StatusOr<ListenAddress> ListenAddress::parse(const std::string &text) {
  ListenAddress address;
  size_t colon = text.rfind(':');
  if (text.starts_with("unix:")) {
    address.path = text.substr(text.find(':') + 1);
    if (address.path.size() >= sizeof(sockaddr_un::sun_path))
      return absl::InvalidArgumentError(absl::StrCat("the path of a Unix socket may have at most ",
                                                     sizeof(sockaddr_un::sun_path) - 1, " bytes, and this has ",
                                                     address.path.size()));
  } else if (colon != std::string::npos && absl::SimpleAtoi(text.substr(colon + 1), &address.port) &&
             address.port <= UINT16_MAX) {
    std::string host = text.substr(0, colon);
    // gRPC would read anything else with a colon as a scheme, such as unix-abstract.
    if (!absl::StrContains(host, ':') || (host.starts_with('[') && host.ends_with(']')))
      address.host = host;
  }
  if (address.path.empty() && address.host.empty())
    return absl::InvalidArgumentError(quoteText(text) + " is neither unix:PATH nor HOST:PORT");
  return address;
}

bool ListenAddress::isLocal() const {
  if (in_addr ip; inet_pton(AF_INET, host.c_str(), &ip) == 1)
    return ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  return !path.empty() || host == "localhost" || host == "[::1]";
}

absl::Status ListenAddress::checkFree() const {
  struct stat info;
  if (path.empty() || stat(path.c_str(), &info) != 0)
    return absl::OkStatus();
  if (!S_ISSOCK(info.st_mode))
    return absl::AlreadyExistsError(path + " exists and is not a socket");
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, path.size());
  FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // EAGAIN comes from a listener whose backlog is full.
  if (connect(probe.get(), reinterpret_cast<sockaddr *>(&address), sizeof(address)) == 0 || errno == EAGAIN)
    return absl::AlreadyExistsError("another server is listening on " + path);
  return errno == ECONNREFUSED ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot use " + path);
}

std::string ListenAddress::describe(int boundPort) const {
  return path.empty() ? absl::StrCat(host, ":", boundPort) : "unix:" + path;
}

std::string ListenAddress::getGrpcAddress() const {
  // gRPC decodes it as a URI.
  return absl::StrReplaceAll(describe(), {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
}

} // namespace kiln
