add_library(kiln_abseil_locks OBJECT EXCLUDE_FROM_ALL AbseilLocks.cpp)
target_link_libraries(kiln_abseil_locks PUBLIC absl::synchronization)

if(KILN_SANITIZE MATCHES "thread")
  foreach(program kilnd kiln_client_tests kiln_runtime_tests kiln_server_tests)
    # Nothing in the program refers to Abseil's own functions any more, so the linker would drop their library.
    target_link_libraries(${program} PRIVATE kiln_abseil_locks)
    target_link_options(${program} PRIVATE -rdynamic LINKER:--no-as-needed)
  endforeach()
endif()
