#include "server/log/Log.h"

#include <nlohmann/json.hpp>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kLongestText = 500;
constexpr std::chrono::seconds kQuietTime(10);

spdlog::level::level_enum toSpdlog(LogLevel level) {
  using namespace spdlog::level;
  constexpr level_enum kLevels[] = {debug, info, warn, err, off};
  return kLevels[static_cast<int>(level)];
}

spdlog::logger &getLogger() {
  // Never destroyed, because gRPC's threads may log while the process exits.
  static spdlog::logger *logger = [] {
    auto *made = new spdlog::logger("kilnd", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)", spdlog::pattern_time_type::utc);
    return made;
  }();
  return *logger;
}

Json makeObject(const char *message, const LogFields &fields) {
  Json object = Json::object();
  // Growing would copy every member.
  object.get_ref<Json::object_t &>().reserve(fields.size() + 1);
  if (message)
    object["message"] = message;
  for (const auto &[name, value] : fields) {
    if (const auto *text = std::get_if<std::string>(&value)) {
      if (!text->empty())
        object[name] = text->size() > kLongestText ? text->substr(0, kLongestText) + "..." : *text;
    } else if (const auto *list = std::get_if<std::vector<LogFields>>(&value)) {
      for (const LogFields &item : *list)
        object[name].push_back(makeObject(/*message=*/nullptr, item));
    } else if (const auto *number = std::get_if<uint64_t>(&value)) {
      object[name] = *number;
    } else {
      object[name] = std::get<double>(value);
    }
  }
  return object;
}

} // namespace

void setLogLevel(LogLevel level) { getLogger().set_level(toSpdlog(level)); }

bool isLogged(LogLevel level) { return getLogger().should_log(toSpdlog(level)); }

void writeLog(LogLevel level, const char *message, const LogFields &fields) {
  if (!isLogged(level))
    return;
  std::string line = makeObject(message, fields).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  // The pattern has opened the object.
  getLogger().log(toSpdlog(level), std::string_view(line).substr(1));
}

void RepeatedFault::report(const absl::Status &status) {
  if (status.ok())
    return;
  uint64_t total = ++count;
  auto now = std::chrono::steady_clock::now();
  if (auto until = quietUntil.load(); now >= until && quietUntil.compare_exchange_strong(until, now + kQuietTime))
    writeLog(LogLevel::Warning, message, {{"error", std::string(status.message())}, {"count", total}});
}

} // namespace kiln
