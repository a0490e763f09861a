/// The tiers together: memory over disk. Thread-safe. A failing disk is logged, and costs only misses.
#pragma once

#include "server/cache/DiskCache.h"
#include "server/cache/MemoryCache.h"

#include <atomic>

namespace kiln {

struct CacheHit {
  SharedResult result;
  v1::Source source;
};

struct CacheStats {
  TierStats memory;
  TierStats disk;
  uint64_t misses = 0;
};

class Cache {
public:
  Cache(CacheFolder folder, uint64_t diskBytes, uint64_t memoryBytes)
      : memory(memoryBytes), disk(std::move(folder), diskBytes) {}

  const CacheFolder &getFolder() const { return disk.getFolder(); }

  /// Never waits for the disk, and counts no miss.
  std::optional<CacheHit> findInMemory(const Key &key);

  /// Tries each tier in turn. A hit on disk is kept in memory too.
  std::optional<CacheHit> find(const Key &key);

  /// When this returns, the result is in every tier that can take it.
  void store(const Key &key, const SharedResult &result);

  absl::StatusOr<DiskCache::Removed> clear();
  CacheStats getStats() const;

private:
  MemoryCache memory;
  DiskCache disk;
  std::atomic<uint64_t> misses = 0;
};

} // namespace kiln
