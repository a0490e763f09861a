# What the backends that go through LLVM IR share.
kiln_mlir_library(kiln_backend
  Backend.cpp
  llvm/CodeGenerator.cpp
  llvm/DeviceLibrary.cpp
  llvm/HideMasks.cpp
  llvm/KernelResources.cpp
  llvm/LineTables.cpp
  llvm/Linker.cpp
  llvm/LlvmUnit.cpp
  llvm/LowerToLlvm.cpp
  llvm/Optimizer.cpp
  PASSES Backend
  PUBLIC kiln_kernel
  PRIVATE "${KILN_lldELF_LIBRARY}" "${KILN_lldCommon_LIBRARY}" ZLIB::ZLIB PkgConfig::zstd)
# See llvm/Linker.cpp.
target_link_options(kiln_backend INTERFACE
  LINKER:--wrap=_ZN4llvm12MemoryBuffer7getFileERKNS_5TwineEbbbSt8optionalINS_5AlignEE
  LINKER:--wrap=_ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj)

add_subdirectory(cuda)
add_subdirectory(rocm)
add_subdirectory(vulkan)
