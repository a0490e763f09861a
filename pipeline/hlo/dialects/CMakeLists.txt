kiln_mlir_library(kiln_hlo_dialects
  Broadcasting.cpp
  ChloOps.cpp
  Common.cpp
  OPS ChloOps)
kiln_tablegen(kiln_hlo_dialects ChloOps.td ChloOpsAttributes.h.inc -gen-attrdef-decls)
kiln_tablegen(kiln_hlo_dialects ChloOps.td ChloOpsAttributes.cpp.inc -gen-attrdef-defs)
kiln_tablegen(kiln_hlo_dialects Common.td Enums.h.inc -gen-enum-decls)
kiln_tablegen(kiln_hlo_dialects Common.td Enums.cpp.inc -gen-enum-defs)
