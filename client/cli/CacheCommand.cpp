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

std::string formatStats(const v1::GetCacheStatsResponse &stats, const std::string &server) {
  Table tiers = {{"TIER", "ENTRIES", "SIZE", "CAPACITY", "HITS", "EVICTIONS"},
                 describeTier("memory", stats.memory()),
                 describeTier("disk", stats.disk())};
  Table about = {{"server", server}};
  // Only an admin is told.
  if (!stats.directory().empty())
    about.push_back({"folder", stats.directory()});
  if (const v1::SharedTierStats &shared = stats.shared(); stats.has_shared()) {
    about.push_back({"shared", absl::StrCat(shared.up() ? "up" : "down", shared.address().empty() ? "" : " at ",
                                            shared.address())});
    tiers.push_back({"shared", "-", "-", "-", absl::StrCat(shared.hits()), "-"});
  }
  about.push_back({"misses", absl::StrCat(stats.misses())});
  return formatTable(about) + '\n' + formatTable(tiers);
}

std::string formatCleared(const v1::ClearCacheResponse &removed) {
  return absl::StrCat(
      "removed ", removed.entries(), removed.entries() == 1 ? " entry, " : " entries, ",
      formatByteSize(removed.bytes()),
      removed.shared_entries() ? absl::StrCat(", and ", removed.shared_entries(), " from the shared cache") : "", "\n");
}

} // namespace

void addCacheCommand(Command &program) {
  Command &cache = program.addSubcommand("cache", "Look at or empty the server's cache");
  setQuery(cache.addSubcommand("stats", "Show how full and how useful it is"), &Client::getEveryCacheStats,
           formatStats);
  setQuery(cache.addSubcommand("clear", "Remove every entry from every server"), &Client::clearCache, formatCleared);
}

} // namespace kiln
