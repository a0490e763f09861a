kiln_library(kiln_cache
  Cache.cpp
  CacheFolder.cpp
  DiskCache.cpp
  Entry.cpp
  Key.cpp
  MemoryCache.cpp
  RedisAddress.cpp
  RedisConnection.cpp
  RedisPool.cpp
  SharedCache.cpp
  PUBLIC kiln_log kiln_proto_internal kiln_support absl::time PkgConfig::hiredis Threads::Threads
  PRIVATE OpenSSL::SSL PkgConfig::zstd)
