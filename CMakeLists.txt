cmake_minimum_required(VERSION 3.25)
project(Kiln VERSION 0.1.0 LANGUAGES C CXX)

option(KILN_BUILD_TESTS "Build the tests and the benchmark" ON)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Functions.cmake)

add_subdirectory(proto)
add_subdirectory(support)
add_subdirectory(pipeline)
add_subdirectory(server)
add_subdirectory(client)

if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
