#include "server/cache/DiskCache.h"

#include "server/cache/Entry.h"

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <algorithm>

namespace kiln {
namespace {

using internal::v1::JobResult;

constexpr std::chrono::seconds kSaveInterval(10);

/// Files take whole blocks, and most entries are only one or two.
uint64_t getRoom(uint64_t fileBytes) {
  constexpr uint64_t kBlockBytes = 4096;
  return std::max<uint64_t>((fileBytes + kBlockBytes - 1) / kBlockBytes, 1) * kBlockBytes;
}

} // namespace

DiskCache::DiskCache(CacheFolder folder, uint64_t capacityBytes)
    : folder(std::move(folder)), capacityBytes(capacityBytes),
      maintainer([this](const std::stop_token &stop) { maintain(stop); }) {}

absl::StatusOr<std::optional<JobResult>> DiskCache::find(const Key &key) {
  absl::StatusOr<std::string> entry = folder.read(key);
  absl::StatusOr<JobResult> result = entry.ok() ? decodeEntry(key, *entry) : entry.status();
  if (result.ok()) {
    touch(key);
    std::scoped_lock lock(mutex);
    ++hits;
    return *std::move(result);
  }

  if (absl::IsDataLoss(result.status())) {
    spdlog::warn("removing the cache entry {}: {}", toHex(key), std::string(result.status().message()));
  } else if (!absl::IsNotFound(result.status())) {
    return result.status();
  } else if (std::scoped_lock lock(mutex); !index.contains(key)) {
    return std::nullopt;
  }
  if (absl::Status status = discard(key); !status.ok())
    return status;
  return std::nullopt;
}

absl::Status DiskCache::store(const Key &key, const JobResult &result) {
  absl::StatusOr<std::string> entry = encodeEntry(key, result);
  if (!entry.ok())
    return entry.status();
  uint64_t room = getRoom(entry->size());
  if (room > capacityBytes)
    return absl::OkStatus();
  absl::StatusOr<std::string> draft = folder.writeDraft(key, *entry);
  if (!draft.ok())
    return draft.status();

  std::scoped_lock filesLock(filesMutex);
  if (absl::Status status = folder.publish(key, *draft); !status.ok())
    return status;
  {
    std::scoped_lock lock(mutex);
    index.addNewest({.key = key, .bytes = room});
    // The kernel's own time for the file is too coarse to order it among other uses.
    unsavedUses[key] = absl::Now();
    if (!scanned)
      return absl::OkStatus();
  }
  return evict();
}

void DiskCache::touch(const Key &key) {
  std::scoped_lock lock(mutex);
  if (index.use(key) || !scanned)
    unsavedUses[key] = absl::Now();
}

absl::StatusOr<DiskCache::Removed> DiskCache::clear() {
  {
    std::unique_lock lock(mutex);
    changed.wait(lock, [this] { return scanned; });
  }
  std::scoped_lock filesLock(filesMutex);
  return shrinkTo(0);
}

TierStats DiskCache::getStats() const {
  std::unique_lock lock(mutex);
  changed.wait(lock, [this] { return scanned; });
  return {.entries = index.size(),
          .bytes = index.getBytes(),
          .capacityBytes = capacityBytes,
          .hits = hits,
          .evictions = evictions};
}

void DiskCache::maintain(const std::stop_token &stop) {
  scan(stop);
  do {
    std::unique_lock lock(mutex);
    changed.wait_for(lock, stop, kSaveInterval, [] { return false; });
    lock.unlock();
    saveUses();
  } while (!stop.stop_requested());
  // For uses that came while the last round was being saved.
  saveUses();
}

void DiskCache::scan(const std::stop_token &stop) {
  std::vector<CacheFolder::File> files = folder.list(stop);
  if (stop.stop_requested())
    return;
  std::ranges::sort(files, std::greater(), &CacheFolder::File::lastUse);
  for (const CacheFolder::File &file : files) {
    std::scoped_lock lock(mutex);
    index.addOldest({.key = file.key, .bytes = getRoom(file.bytes)});
  }

  std::scoped_lock filesLock(filesMutex);
  {
    // The index could not follow the uses of entries that it did not know yet.
    std::scoped_lock lock(mutex);
    std::vector<std::pair<Key, absl::Time>> uses(unsavedUses.begin(), unsavedUses.end());
    std::ranges::sort(uses, {}, &std::pair<Key, absl::Time>::second);
    for (const auto &[key, time] : uses)
      index.use(key);
  }
  if (absl::Status status = evict(); !status.ok())
    spdlog::warn("the disk cache failed: {}", std::string(status.message()));
  std::scoped_lock lock(mutex);
  scanned = true;
  changed.notify_all();
}

void DiskCache::saveUses() {
  std::unique_lock lock(mutex);
  auto uses = std::exchange(unsavedUses, {});
  lock.unlock();
  for (const auto &[key, time] : uses)
    folder.setLastUse(key, time);
}

absl::Status DiskCache::discard(const Key &key) {
  std::scoped_lock filesLock(filesMutex);
  if (absl::Status status = folder.remove(key); !status.ok())
    return status;
  std::scoped_lock lock(mutex);
  index.erase(key);
  return absl::OkStatus();
}

absl::StatusOr<DiskCache::Removed> DiskCache::shrinkTo(uint64_t bytes) {
  Removed removed;
  std::vector<LruIndex<>::Item> stuck;
  absl::Status firstError;
  std::unique_lock lock(mutex);
  while (auto oldest = index.evictAbove(bytes)) {
    lock.unlock();
    absl::Status status = folder.remove(oldest->key);
    lock.lock();
    if (status.ok()) {
      ++removed.entries;
      removed.bytes += oldest->bytes;
    } else {
      stuck.push_back(*oldest);
      firstError.Update(status);
    }
  }
  // They still take room. As the newest, they do not stand in the way of the next eviction.
  for (const auto &item : stuck)
    index.addNewest(item);
  if (!firstError.ok())
    return firstError;
  return removed;
}

absl::Status DiskCache::evict() {
  absl::StatusOr<Removed> removed = shrinkTo(capacityBytes);
  if (!removed.ok())
    return removed.status();
  std::scoped_lock lock(mutex);
  evictions += removed->entries;
  return absl::OkStatus();
}

} // namespace kiln
