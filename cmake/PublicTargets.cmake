# What another project links or runs. The names are the same whether it finds Kiln installed or has it as a subproject.

function(kiln_publish name target)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    add_executable(Kiln::${name} ALIAS ${target})
  else()
    add_library(Kiln::${name} ALIAS ${target})
  endif()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endfunction()

kiln_publish(kiln kiln)
kiln_publish(client kiln_client)
kiln_publish(runtime kiln_runtime)
kiln_publish(runtime_c kiln_runtime_c)

target_compile_features(kiln_client INTERFACE cxx_std_20)
target_compile_features(kiln_runtime INTERFACE cxx_std_20)
target_include_directories(kiln_runtime_c INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")

include("${CMAKE_CURRENT_LIST_DIR}/KilnAddKernels.cmake")
