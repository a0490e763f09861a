# Messages and gRPC stubs are separate libraries, because the worker must not link gRPC.

function(kiln_proto_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC" "" "PUBLIC")
  if(arg_GRPC)
    set(suffix grpc.pb)
    set(generator "--grpc_out=${CMAKE_CURRENT_BINARY_DIR}"
                  "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
  else()
    set(suffix pb)
    set(generator "--cpp_out=${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  add_library(${name} STATIC)
  foreach(file IN LISTS arg_UNPARSED_ARGUMENTS)
    string(REGEX REPLACE "proto$" "${suffix}" stem "${CMAKE_CURRENT_BINARY_DIR}/${file}")
    add_custom_command(
      OUTPUT "${stem}.cc" "${stem}.h"
      COMMAND protobuf::protoc ${generator} "-I${CMAKE_CURRENT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/${file}"
      DEPENDS "${file}"
      VERBATIM)
    target_sources(${name} PRIVATE "${stem}.cc")
  endforeach()
  target_include_directories(${name} SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
  target_compile_options(${name} PRIVATE -w)
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC})
endfunction()

set(services kiln/v1/admin_service.proto kiln/v1/compiler_service.proto)

kiln_proto_library(kiln_proto ${services}
  kiln/v1/diagnostic.proto
  kiln/v1/entry.proto
  kiln/v1/kernel.proto
  kiln/v1/options.proto
  kiln/v1/reproducer.proto
  kiln/v1/result.proto
  kiln/v1/vulkan.proto
  PUBLIC protobuf::libprotobuf)
kiln_proto_library(kiln_proto_grpc GRPC ${services} PUBLIC kiln_proto gRPC::grpc++)
if(NOT KILN_CLIENT_ONLY)
  kiln_proto_library(kiln_proto_internal
    kiln/internal/v1/history.proto
    kiln/internal/v1/job.proto
    PUBLIC kiln_proto)
endif()
