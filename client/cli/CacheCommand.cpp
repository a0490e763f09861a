#include "client/cli/Commands.h"
#include "client/cli/Query.h"
#include "client/cli/Text.h"
#include "support/ByteSize.h"

#include <absl/strings/str_cat.h>

namespace kiln {
namespace {

std::vector<std::string> describeTier(const char *name, const v1::TierStats &tier) {
  return {name,
          absl::StrCat(tier.entries()),
          formatByteSize(tier.bytes()),
          formatByteSize(tier.capacity_bytes()),
          absl::StrCat(tier.hits()),
          absl::StrCat(tier.evictions())};
}

std::string formatStats(const v1::GetCacheStatsResponse &stats, const Client &) {
  Table tiers = {{"TIER", "ENTRIES", "SIZE", "CAPACITY", "HITS", "EVICTIONS"},
                 describeTier("memory", stats.memory()),
                 describeTier("disk", stats.disk())};
  return formatTable(tiers) + '\n' +
         formatTable({{"misses", absl::StrCat(stats.misses())}, {"folder", stats.directory()}});
}

std::string formatCleared(const v1::ClearCacheResponse &removed, const Client &) {
  return absl::StrCat("removed ", removed.entries(), removed.entries() == 1 ? " entry, " : " entries, ",
                      formatByteSize(removed.bytes()), "\n");
}

} // namespace

void addCacheCommand(Command &program) {
  Command &cache = program.addSubcommand("cache", "Look at or empty the server's cache");
  setQuery(cache.addSubcommand("stats", "Show how full and how useful it is"), &Client::getCacheStats, formatStats);
  setQuery(cache.addSubcommand("clear", "Remove every entry"), &Client::clearCache, formatCleared);
}

} // namespace kiln
