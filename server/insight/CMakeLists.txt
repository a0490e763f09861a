kiln_library(kiln_insight
  Explanation.cpp
  History.cpp
  HttpServer.cpp
  Metrics.cpp
  RequestRecord.cpp
  PUBLIC kiln_scheduler
  PRIVATE kiln_target civetweb::civetweb PkgConfig::prometheus)
