#include "client/ServerList.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <thread>

namespace kiln {
namespace {

/// How long a call waits for newer addresses when it has some already. A healthy resolver is faster.
constexpr absl::Duration kRefreshPatience = absl::Milliseconds(100);

absl::Status failToFind(const Address &address, absl::string_view cause) {
  return absl::UnavailableError(absl::StrCat("cannot find ", address.text, ": ", cause));
}

} // namespace

ServerList::ServerList(const std::vector<Address> &addresses, const ClientOptions &options) : options(options) {
  for (const Address &address : addresses) {
    if (std::ranges::any_of(entries, [&](const Entry &entry) { return entry.address.text == address.text; }))
      continue;
    Entry &entry = entries.emplace_back();
    entry.address = address;
    entry.replicas.address = address.text;
    entry.isName = address.socket.empty() && !isIpAddress(address.host);
    if (entry.isName)
      entry.replicas.error = failToFind(address, "the look-up has not been answered");
    else
      takeIn(entry, std::vector{address.host});
  }
}

std::vector<Replicas> ServerList::find(absl::Time staleBefore, absl::Time deadline) {
  std::vector<std::pair<std::shared_future<Ips>, absl::Time>> awaited;
  absl::ReleasableMutexLock asking(&mutex);
  for (Entry &entry : entries) {
    if (entry.isName && !entry.lookUp.valid() && entry.askedAt <= staleBefore)
      startLookUp(entry);
    if (entry.lookUp.valid())
      awaited.emplace_back(entry.lookUp, std::min(entry.awaitedUntil, deadline));
  }
  asking.Release();
  for (const auto &[lookUp, until] : awaited)
    lookUp.wait_until(absl::ToChronoTime(until));

  absl::MutexLock lock(&mutex);
  std::vector<Replicas> found;
  for (Entry &entry : entries) {
    if (entry.lookUp.valid() && entry.lookUp.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
      takeIn(entry, std::exchange(entry.lookUp, {}).get());
    found.push_back(entry.replicas);
  }
  return found;
}

void ServerList::startLookUp(Entry &entry) {
  const bool isNeeded = entry.askedAt == absl::InfinitePast() ||
                        std::ranges::all_of(entries, [](const Entry &any) { return any.byIp.empty(); });
  entry.askedAt = absl::Now();
  entry.awaitedUntil = entry.askedAt + (isNeeded ? options.connectTimeout : kRefreshPatience);
  // The system's resolver has no deadline and cannot be interrupted, so it gets a thread that can be left behind.
  std::packaged_task<Ips(const std::string &)> task(options.lookUp ? options.lookUp : lookUpHost);
  entry.lookUp = task.get_future();
  std::thread(std::move(task), entry.address.host).detach();
}

void ServerList::takeIn(Entry &entry, const Ips &ips) const {
  if (!ips.ok() || ips->empty()) {
    if (entry.byIp.empty())
      entry.replicas.error = failToFind(entry.address, ips.ok() ? "it has no address" : ips.status().message());
    return;
  }
  auto known = std::exchange(entry.byIp, {});
  entry.replicas = {.address = entry.address.text};
  for (const std::string &ip : *ips) {
    std::shared_ptr<Endpoint> &endpoint = entry.byIp[ip];
    if (endpoint)
      continue;
    endpoint = known.contains(ip) ? known[ip] : std::make_shared<Endpoint>(entry.address, ip, options);
    (isIpv6(ip) == isIpv6(ips->front()) ? entry.replicas.preferred : entry.replicas.others).push_back(endpoint);
  }
}

} // namespace kiln
