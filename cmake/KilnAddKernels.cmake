# kiln_add_kernels(NAME SOURCES FILE... [TARGETS TARGET...] [OPTIONS ARGUMENT...])
#
# At build time, `kiln compile --emit library` makes a shared library and the header STEM.h from each MLIR file. Whatever
# links NAME gets them all. OPTIONS are further arguments of that command. NAME's property KILN_LIBRARIES lists the
# libraries' files, for install().
function(kiln_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;TARGETS;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR NOT DEFINED arg_SOURCES)
    message(FATAL_ERROR "usage: kiln_add_kernels(NAME SOURCES FILE... [TARGETS TARGET...] [OPTIONS ARGUMENT...])")
  endif()
  list(TRANSFORM arg_TARGETS PREPEND --target=)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.kiln")
  file(MAKE_DIRECTORY "${folder}")

  add_library(${name} INTERFACE)
  target_include_directories(${name} INTERFACE "${folder}")
  set(libraries "")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM LAST_ONLY stem)
    # The loader finds a library by its file's name alone, so that has NAME in it too.
    string(MAKE_C_IDENTIFIER "${name}_${stem}" part)
    set(library "${folder}/lib${part}.so")
    if(library IN_LIST libraries)
      message(FATAL_ERROR "kiln_add_kernels: two sources of ${name} have the name '${stem}'; rename one")
    endif()
    list(APPEND libraries "${library}")

    add_custom_command(
      OUTPUT "${library}" "${folder}/${stem}.h"
      COMMAND Kiln::kiln compile ${arg_TARGETS} ${arg_OPTIONS} --emit library -o "${folder}/${stem}.so" -- "${source}"
      COMMAND "${CMAKE_COMMAND}" -E rename "${folder}/${stem}.so" "${library}"
      DEPENDS "${source}" "$<TARGET_FILE:Kiln::kiln>"
      COMMENT "Compiling ${stem} with Kiln"
      VERBATIM)
    add_library(${name}::${part} SHARED IMPORTED GLOBAL)
    set_target_properties(${name}::${part} PROPERTIES IMPORTED_LOCATION "${library}" IMPORTED_NO_SONAME ON)
    target_link_libraries(${name} INTERFACE ${name}::${part})
  endforeach()

  add_custom_target(${name}_compile DEPENDS ${libraries})
  add_dependencies(${name} ${name}_compile)
  set_target_properties(${name} PROPERTIES KILN_LIBRARIES "${libraries}")
endfunction()
