kiln_program(kilnd
  CommandLine.cpp
  ConfigFile.cpp
  Main.cpp
  Settings.cpp
  PRIVATE kiln_service absl::synchronization CLI11::CLI11 spdlog::spdlog)
