kiln_library(kiln_daemon
  CommandLine.cpp
  ConfigFile.cpp
  Daemon.cpp
  Machine.cpp
  Settings.cpp
  PUBLIC kiln_service
  PRIVATE CLI11::CLI11)

kiln_program(kilnd Main.cpp PRIVATE kiln_daemon absl::synchronization)
