add_library(kiln_abseil_locks OBJECT EXCLUDE_FROM_ALL AbseilLocks.cpp)
target_link_libraries(kiln_abseil_locks PUBLIC absl::synchronization)

if(KILN_SANITIZE MATCHES "thread")
  foreach(program kilnd kiln_client_tests kiln_runtime_tests kiln_server_tests)
    # Nothing in the program refers to Abseil's own functions any more, so the linker would drop their library.
    target_link_libraries(${program} PRIVATE kiln_abseil_locks)
    target_link_options(${program} PRIVATE -rdynamic LINKER:--no-as-needed)
  endforeach()
endif()

if(KILN_SANITIZE MATCHES "undefined")
  # It stands for a vendor's driver, which has no marks of its functions' types. One table calls both vendors' drivers, so
  # it has `int` for their enums; HipHeaderCheck.cpp checks that the two are passed alike.
  target_compile_options(kiln_fake_hip PRIVATE -fno-sanitize=function)
endif()
