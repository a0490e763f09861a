/// The tiers together: memory over disk over the shared one. Thread-safe. A failing tier is logged, and costs only
/// misses.
#pragma once

#include "server/cache/DiskCache.h"
#include "server/cache/MemoryCache.h"
#include "server/cache/SharedCache.h"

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
  Cache(CacheFolder folder, uint64_t diskBytes, uint64_t memoryBytes, std::unique_ptr<SharedCache> shared = nullptr)
      : memory(memoryBytes), disk(std::move(folder), diskBytes), shared(std::move(shared)) {}

  /// Null if there is none.
  SharedCache *getShared() const { return shared.get(); }

  const CacheFolder &getFolder() const { return disk.getFolder(); }

  /// Never waits for the disk, and counts no miss.
  std::optional<CacheHit> findInMemory(const Key &key);

  /// Tries each tier in turn. A hit is kept in the tiers above it too.
  std::optional<CacheHit> find(const Key &key);

  /// The last step of `find`. It counts no miss.
  std::optional<CacheHit> findShared(const Key &key);

  /// When this returns, the result is in every tier that can take it.
  void store(const Key &key, const SharedResult &result);

  /// The tiers of this daemon alone.
  absl::StatusOr<DiskCache::Removed> clear();
  /// It waits until the disk's contents are known, which after a start may take minutes. `peekStats` does not.
  CacheStats getStats() const;
  CacheStats peekStats() const;

private:
  MemoryCache memory;
  DiskCache disk;
  const std::unique_ptr<SharedCache> shared;
  std::atomic<uint64_t> misses = 0;
};

} // namespace kiln
