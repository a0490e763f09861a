kiln_library(kiln_cache
  Cache.cpp
  CacheFolder.cpp
  DiskCache.cpp
  Entry.cpp
  Key.cpp
  MemoryCache.cpp
  PUBLIC kiln_log kiln_proto_internal kiln_support absl::time Threads::Threads
  PRIVATE PkgConfig::zstd)
