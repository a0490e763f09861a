kiln_mlir_library(kiln_hlo_dialects
  Broadcasting.cpp
  ChloOps.cpp
  Common.cpp
  Rules.cpp
  SdyOps.cpp
  StablehloDimensions.cpp
  StablehloOps.cpp
  StablehloSyntax.cpp
  VerifyControl.cpp
  VerifyElementwise.cpp
  VerifyMovement.cpp
  VerifyProducts.cpp
  VerifyReductions.cpp)
foreach(stem ChloOps SdyOps StablehloOps)
  set(generators op dialect attrdef)
  set(names ${stem} ${stem}Dialect ${stem}Attributes)
  foreach(generator name IN ZIP_LISTS generators names)
    kiln_tablegen(kiln_hlo_dialects ${stem}.td ${name}.h.inc -gen-${generator}-decls)
    kiln_tablegen(kiln_hlo_dialects ${stem}.td ${name}.cpp.inc -gen-${generator}-defs)
  endforeach()
endforeach()
kiln_tablegen(kiln_hlo_dialects Common.td Enums.h.inc -gen-enum-decls)
kiln_tablegen(kiln_hlo_dialects Common.td Enums.cpp.inc -gen-enum-defs)
