#include "server/cache/Cache.h"

namespace kiln {

std::optional<CacheHit> Cache::findInMemory(const Key &key) {
  SharedResult result = memory.find(key);
  if (!result)
    return std::nullopt;
  // Otherwise the most used entries would look idle to the disk, and be the first to go.
  disk.touch(key);
  return CacheHit{.result = std::move(result), .source = v1::SOURCE_MEMORY};
}

std::optional<CacheHit> Cache::find(const Key &key) {
  if (std::optional<CacheHit> hit = findInMemory(key))
    return hit;
  std::optional<internal::v1::JobResult> found = disk.find(key);
  if (!found) {
    std::optional<CacheHit> hit = findShared(key);
    misses += !hit;
    return hit;
  }
  SharedResult result = std::make_shared<const internal::v1::JobResult>(*std::move(found));
  memory.store(key, result);
  return CacheHit{.result = std::move(result), .source = v1::SOURCE_DISK};
}

std::optional<CacheHit> Cache::findShared(const Key &key) {
  std::optional<internal::v1::JobResult> found = shared ? shared->find(key) : std::nullopt;
  if (!found)
    return std::nullopt;
  SharedResult result = std::make_shared<const internal::v1::JobResult>(*std::move(found));
  memory.store(key, result);
  disk.store(key, *result);
  return CacheHit{.result = std::move(result), .source = v1::SOURCE_SHARED};
}

void Cache::store(const Key &key, const SharedResult &result) {
  memory.store(key, result);
  disk.store(key, *result);
  if (shared)
    shared->store(key, *result);
}

absl::StatusOr<DiskCache::Removed> Cache::clear() {
  // The disk goes first, because a hit there would fill the memory again.
  absl::StatusOr<DiskCache::Removed> removed = disk.clear();
  memory.clear();
  return removed;
}

CacheStats Cache::getStats() const {
  disk.waitForScan();
  return peekStats();
}

CacheStats Cache::peekStats() const { return {.memory = memory.getStats(), .disk = disk.getStats(), .misses = misses}; }

} // namespace kiln
