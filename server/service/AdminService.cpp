#include "server/service/AdminService.h"

#include "kiln/v1/admin_service.grpc.pb.h"
#include "server/service/Quote.h"
#include "support/Version.h"

#include <google/protobuf/util/time_util.h>
#include <google/protobuf/wrappers.pb.h>
#include <spdlog/spdlog.h>

namespace kiln {
namespace {

bool isUtf8(const std::string &text) {
  google::protobuf::StringValue probe;
  probe.set_value(text);
  return probe.ParseFromString(probe.SerializeAsString());
}

void describeTier(const TierStats &stats, v1::TierStats &tier) {
  tier.set_entries(stats.entries);
  tier.set_bytes(stats.bytes);
  tier.set_capacity_bytes(stats.capacityBytes);
  tier.set_hits(stats.hits);
  tier.set_evictions(stats.evictions);
}

class AdminService final : public v1::AdminService::Service {
public:
  explicit AdminService(ServerParts &parts) : parts(parts) {}

  grpc::Status GetStatus(grpc::ServerContext * /*context*/, const v1::GetStatusRequest * /*request*/,
                         v1::GetStatusResponse *response) override {
    std::chrono::nanoseconds uptime = std::chrono::steady_clock::now() - parts.start;
    SchedulerStats jobs = parts.scheduler.getStats();
    response->set_version(getVersion());
    response->set_pid(getpid());
    *response->mutable_uptime() = google::protobuf::util::TimeUtil::NanosecondsToDuration(uptime.count());
    response->set_workers(parts.pool.getOptions().workers);
    response->set_running_jobs(jobs.running);
    response->set_queued_jobs(jobs.queued);
    response->set_requests(parts.requests);
    response->set_jobs_started(jobs.started);
    response->set_jobs_joined(jobs.joined);
    response->set_jobs_failed(jobs.failed);
    return grpc::Status::OK;
  }

  grpc::Status GetCacheStats(grpc::ServerContext * /*context*/, const v1::GetCacheStatsRequest * /*request*/,
                             v1::GetCacheStatsResponse *response) override {
    CacheStats stats = parts.cache.getStats();
    describeTier(stats.memory, *response->mutable_memory());
    describeTier(stats.disk, *response->mutable_disk());
    response->set_misses(stats.misses);
    // A path need not be UTF-8, but the field must.
    const std::string &path = parts.cache.getPath();
    response->set_directory(isUtf8(path) ? path : absl::CHexEscape(path));
    return grpc::Status::OK;
  }

  grpc::Status ClearCache(grpc::ServerContext *context, const v1::ClearCacheRequest * /*request*/,
                          v1::ClearCacheResponse *response) override {
    spdlog::info("clear-cache peer={}", quoteText(context->peer()));
    absl::StatusOr<DiskCache::Removed> removed = parts.cache.clear();
    if (!removed.ok())
      return toGrpc(absl::InternalError(removed.status().message()));
    response->set_entries(removed->entries);
    response->set_bytes(removed->bytes);
    return grpc::Status::OK;
  }

  grpc::Status Shutdown(grpc::ServerContext *context, const v1::ShutdownRequest * /*request*/,
                        v1::ShutdownResponse * /*response*/) override {
    spdlog::info("shutdown peer={}", quoteText(context->peer()));
    // The socket's permissions show that such a caller is the daemon's own user.
    if (!context->peer().starts_with("unix:"))
      return toGrpc(absl::PermissionDeniedError("only a caller on a Unix socket may stop the server; send it SIGTERM"));
    parts.lifecycle.requestStop();
    return grpc::Status::OK;
  }

private:
  ServerParts &parts;
};

} // namespace

std::unique_ptr<grpc::Service> createAdminService(ServerParts &parts) { return std::make_unique<AdminService>(parts); }

} // namespace kiln
