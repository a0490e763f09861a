#include "client/Address.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <arpa/inet.h>
#include <netdb.h>

#include <optional>

namespace kiln {
namespace {

std::optional<Address> parseAddress(absl::string_view text) {
  Address address{.text = std::string(text)};
  if (absl::ConsumePrefix(&text, "unix:")) {
    address.socket = std::string(text);
    return text.empty() ? std::nullopt : std::optional(address);
  }
  address.tls = absl::ConsumePrefix(&text, "tls://");
  size_t colon = text.rfind(':');
  uint32_t port = 0;
  if (colon == absl::string_view::npos || absl::StrContains(text, '/') ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port == 0 || port > UINT16_MAX)
    return std::nullopt;
  address.port = port;
  address.host = std::string(absl::StripSuffix(absl::StripPrefix(text.substr(0, colon), "["), "]"));
  return address.host.empty() ? std::nullopt : std::optional(address);
}

} // namespace

absl::StatusOr<std::vector<Address>> parseAddresses(const std::string &list) {
  std::vector<Address> addresses;
  for (absl::string_view part : absl::StrSplit(list, ',')) {
    std::optional<Address> address = parseAddress(absl::StripAsciiWhitespace(part));
    if (!address)
      return absl::InvalidArgumentError(
          absl::StrCat("the server '", part, "' is neither unix:PATH nor HOST:PORT nor tls://HOST:PORT"));
    addresses.push_back(*std::move(address));
  }
  return addresses;
}

bool isIpAddress(const std::string &host) {
  in6_addr bytes;
  return ::inet_pton(isIpv6(host) ? AF_INET6 : AF_INET, host.c_str(), &bytes) == 1;
}

bool isIpv6(const std::string &ip) { return absl::StrContains(ip, ':'); }

bool isLoopback(const std::string &ip) {
  in6_addr bytes;
  if (::inet_pton(AF_INET6, (isIpv6(ip) ? ip : "::ffff:" + ip).c_str(), &bytes) != 1)
    return false;
  return IN6_IS_ADDR_LOOPBACK(&bytes) || (IN6_IS_ADDR_V4MAPPED(&bytes) && bytes.s6_addr[12] == IN_LOOPBACKNET);
}

std::string joinHostAndPort(const std::string &host, uint16_t port) {
  return absl::StrCat(isIpv6(host) ? "[" + host + "]" : host, ":", port);
}

absl::StatusOr<std::vector<std::string>> lookUpHost(const std::string &host) {
  addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo *found = nullptr;
  if (int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &found))
    return absl::UnavailableError(::gai_strerror(error));
  absl::Cleanup release = [found] { ::freeaddrinfo(found); };
  std::vector<std::string> ips;
  for (const addrinfo *next = found; next; next = next->ai_next) {
    if (char ip[NI_MAXHOST];
        ::getnameinfo(next->ai_addr, next->ai_addrlen, ip, sizeof(ip), nullptr, 0, NI_NUMERICHOST) == 0)
      ips.emplace_back(ip);
  }
  return ips;
}

} // namespace kiln
