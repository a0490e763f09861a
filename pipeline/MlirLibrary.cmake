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

# Runs mlir-tblgen on a file of the current folder. The output is included by the same path as the folder's own files.
function(kiln_tablegen target source output)
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/generated/${folder}")
  set(output "${PROJECT_BINARY_DIR}/generated/${folder}/${output}")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${KILN_TBLGEN}" ${ARGN} "-I${KILN_LLVM_ROOT}/include" "-I${PROJECT_SOURCE_DIR}" --write-if-changed
            "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${output}" -d "${output}.d"
    DEPENDS "${source}"
    DEPFILE "${output}.d"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()

# kiln_mlir_library(NAME SOURCES... [PASSES GROUP] [OPS STEM] [PUBLIC LIBRARIES...] [PRIVATE LIBRARIES...])
# With PASSES, the folder's Passes.td becomes Passes.h.inc, with a function registerGROUPPasses. With OPS, STEM.td becomes
# STEM, STEMDialect and STEMTypes, each as .h.inc and .cpp.inc.
function(kiln_mlir_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PASSES;OPS" "PUBLIC;PRIVATE")
  kiln_library(${name} ${arg_UNPARSED_ARGUMENTS} PUBLIC kiln_mlir ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  target_precompile_headers(${name} REUSE_FROM kiln_precompiled)
  if(arg_PASSES)
    kiln_tablegen(${name} Passes.td Passes.h.inc -gen-pass-decls -name ${arg_PASSES})
  endif()
  if(arg_OPS)
    set(generators op dialect typedef)
    set(stems ${arg_OPS} ${arg_OPS}Dialect ${arg_OPS}Types)
    foreach(generator stem IN ZIP_LISTS generators stems)
      kiln_tablegen(${name} ${arg_OPS}.td ${stem}.h.inc -gen-${generator}-decls)
      kiln_tablegen(${name} ${arg_OPS}.td ${stem}.cpp.inc -gen-${generator}-defs)
    endforeach()
  endif()
endfunction()
