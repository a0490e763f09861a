#include "server/service/AdminService.h"

#include "kiln/v1/admin_service.grpc.pb.h"
#include "support/Version.h"

#include <absl/strings/escaping.h>
#include <google/protobuf/util/time_util.h>
#include <google/protobuf/wrappers.pb.h>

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

  grpc::Status GetStatus(grpc::ServerContext *context, const v1::GetStatusRequest * /*request*/,
                         v1::GetStatusResponse *response) override {
    absl::StatusOr<Identity> caller = parts.gate.identify(*context);
    if (!caller.ok())
      return toGrpc(caller.status());
    std::chrono::nanoseconds uptime = std::chrono::steady_clock::now() - parts.start;
    SchedulerStats jobs = parts.scheduler.getStats();
    response->set_version(getVersion());
    response->set_pid(getpid());
    *response->mutable_uptime() = google::protobuf::util::TimeUtil::NanosecondsToDuration(uptime.count());
    response->set_workers(parts.pool.getOptions().workers);
    response->set_running_jobs(jobs.running);
    response->set_queued_jobs(jobs.queued.jobs);
    response->set_queue_capacity(jobs.capacity.jobs);
    response->set_requests(parts.metrics.getRequests());
    response->set_requests_turned_away(parts.metrics.getRequestsTurnedAway());
    response->set_jobs_started(jobs.started);
    response->set_jobs_joined(jobs.joined);
    response->set_jobs_failed(jobs.failed);
    for (v1::RunningJob &job : parts.scheduler.listRunningJobs())
      if (caller->isAdmin || job.tenant() == caller->tenant)
        *response->add_jobs() = std::move(job);
    return grpc::Status::OK;
  }

  grpc::Status GetCacheStats(grpc::ServerContext *context, const v1::GetCacheStatsRequest * /*request*/,
                             v1::GetCacheStatsResponse *response) override {
    absl::StatusOr<Identity> caller = parts.gate.identify(*context);
    if (!caller.ok())
      return toGrpc(caller.status());
    CacheStats stats = parts.cache.getStats();
    describeTier(stats.memory, *response->mutable_memory());
    describeTier(stats.disk, *response->mutable_disk());
    if (SharedCache *shared = parts.cache.getShared()) {
      response->mutable_shared()->set_address(caller->isAdmin ? shared->getAddress() : "");
      response->mutable_shared()->set_up(shared->getHealth().ok());
      response->mutable_shared()->set_hits(shared->getStats().hits);
    }
    response->set_misses(stats.misses);
    // A path need not be UTF-8, but the field must.
    const std::string &path = parts.cache.getFolder().getPath();
    if (caller->isAdmin)
      response->set_directory(isUtf8(path) ? path : absl::CHexEscape(path));
    return grpc::Status::OK;
  }

  grpc::Status ClearCache(grpc::ServerContext *context, const v1::ClearCacheRequest * /*request*/,
                          v1::ClearCacheResponse *response) override {
    if (absl::Status status = admitAdmin(*context, "clear cache").status(); !status.ok())
      return toGrpc(status);
    // The shared tier goes first, because a hit there would fill the others again.
    absl::StatusOr<uint64_t> shared = parts.cache.getShared() ? parts.cache.getShared()->clear() : 0;
    absl::StatusOr<DiskCache::Removed> removed = parts.cache.clear();
    if (!removed.ok() || !shared.ok())
      return toGrpc(absl::InternalError((removed.ok() ? shared.status() : removed.status()).message()));
    response->set_shared_entries(*shared);
    response->set_entries(removed->entries);
    response->set_bytes(removed->bytes);
    return grpc::Status::OK;
  }

  grpc::Status Shutdown(grpc::ServerContext *context, const v1::ShutdownRequest * /*request*/,
                        v1::ShutdownResponse * /*response*/) override {
    absl::StatusOr<Identity> caller = admitAdmin(*context, "shutdown");
    if (!caller.ok())
      return toGrpc(caller.status());
    // Without a token, only a socket's permissions show that the caller is the daemon's own user.
    if (caller->tenant.empty() && !context->peer().starts_with("unix:"))
      return toGrpc(absl::PermissionDeniedError(
          "only a caller on a Unix socket or with an admin's token may stop the server; send it SIGTERM"));
    parts.lifecycle.requestStop();
    return grpc::Status::OK;
  }

private:
  absl::StatusOr<Identity> admitAdmin(const grpc::ServerContext &context, const char *action) const {
    absl::StatusOr<Identity> caller = parts.gate.identifyAdmin(context);
    writeLog(caller.ok() ? LogLevel::Info : LogLevel::Warning, action,
             {{"peer", context.peer()},
              {"tenant", caller.ok() ? caller->tenant : ""},
              {"error", std::string(caller.status().message())}});
    return caller;
  }

  ServerParts &parts;
};

} // namespace

std::unique_ptr<grpc::Service> createAdminService(ServerParts &parts) { return std::make_unique<AdminService>(parts); }

} // namespace kiln
