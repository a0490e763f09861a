# find_package(Kiln) gives kiln_add_kernels(), the program Kiln::kiln, and the C library Kiln::runtime_c. A project that
# has enabled C++ also gets Kiln::client and Kiln::runtime.

if(CMAKE_VERSION VERSION_LESS 3.25)
  set(Kiln_FOUND FALSE)
  set(Kiln_NOT_FOUND_MESSAGE "Kiln needs CMake 3.25 or later")
  return()
endif()

if(CMAKE_CXX_COMPILER_LOADED)
  include(CMakeFindDependencyMacro)
  find_dependency(Threads)
  find_dependency(absl CONFIG)
  find_dependency(Protobuf)
  find_dependency(OpenSSL)
  find_dependency(gRPC CONFIG)
  include("${CMAKE_CURRENT_LIST_DIR}/KilnCxxTargets.cmake")
endif()
include("${CMAKE_CURRENT_LIST_DIR}/KilnTargets.cmake")

cmake_policy(PUSH)
cmake_policy(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/KilnAddKernels.cmake")
cmake_policy(POP)
