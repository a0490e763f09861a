add_subdirectory(vulkan)

# Each driver is loaded when it is first used, so no vendor's library is linked.
kiln_library(kiln_runtime
  Compatibility.cpp
  Context.cpp
  CpuDevice.cpp
  CudaDevice.cpp
  DeviceValue.cpp
  Devices.cpp
  Driver.cpp
  DriverDevice.cpp
  HipDevice.cpp
  HostArray.cpp
  JitCache.cpp
  Library.cpp
  Npy.cpp
  RecyclingDevice.cpp
  ThisCpu.cpp
  ThreadPool.cpp
  PUBLIC kiln_runtime_vulkan absl::flat_hash_map absl::node_hash_map absl::statusor absl::synchronization absl::time
    ${CMAKE_DL_LIBS}
  PRIVATE kiln_proto kiln_support kiln_target absl::cleanup absl::int128)
