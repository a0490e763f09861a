kiln_library(kiln_log
  Log.cpp
  PUBLIC absl::status
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog)
