# LLVM, MLIR and LLD, and the functions that build on them.

set(KILN_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM, MLIR and LLD 22 are installed")
foreach(library LLVM MLIR lldELF lldCommon)
  find_library(KILN_${library}_LIBRARY ${library} PATHS "${KILN_LLVM_ROOT}/lib" NO_DEFAULT_PATH REQUIRED)
endforeach()
find_program(KILN_TBLGEN mlir-tblgen PATHS "${KILN_LLVM_ROOT}/bin" NO_DEFAULT_PATH REQUIRED)

add_library(kiln_mlir INTERFACE)
target_include_directories(kiln_mlir SYSTEM INTERFACE "${KILN_LLVM_ROOT}/include" "${PROJECT_BINARY_DIR}/generated")
target_link_libraries(kiln_mlir INTERFACE "${KILN_MLIR_LIBRARY}" "${KILN_LLVM_LIBRARY}")

# Reading MLIR's headers takes longer than compiling most of our files, so all of them share one precompiled header.
file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/Precompiled.cpp" CONTENT "")
kiln_library(kiln_precompiled "${CMAKE_CURRENT_BINARY_DIR}/Precompiled.cpp" PUBLIC kiln_mlir)
target_precompile_headers(kiln_precompiled PRIVATE Precompiled.h)

# kiln_mlir_library(NAME SOURCES... [PASSES GROUP] [PUBLIC LIBRARIES...] [PRIVATE LIBRARIES...])
# With PASSES, the folder's Passes.td becomes Passes.h.inc, with a function registerGROUPPasses.
function(kiln_mlir_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PASSES" "PUBLIC;PRIVATE")
  kiln_library(${name} ${arg_UNPARSED_ARGUMENTS} PUBLIC kiln_mlir ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  target_precompile_headers(${name} REUSE_FROM kiln_precompiled)
  if(arg_PASSES)
    file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
    set(output "${PROJECT_BINARY_DIR}/generated/${folder}/Passes.h.inc")
    file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/generated/${folder}")
    add_custom_command(
      OUTPUT "${output}"
      COMMAND "${KILN_TBLGEN}" -gen-pass-decls -name ${arg_PASSES} "-I${KILN_LLVM_ROOT}/include" --write-if-changed
              "${CMAKE_CURRENT_SOURCE_DIR}/Passes.td" -o "${output}"
      DEPENDS Passes.td
      VERBATIM)
    target_sources(${name} PRIVATE "${output}")
  endif()
endfunction()
