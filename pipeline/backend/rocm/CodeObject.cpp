#include "pipeline/backend/rocm/CodeObject.h"

#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/Object/ELF.h>

using namespace llvm;

namespace kiln {
namespace {

Expected<StringRef> findMetadata(StringRef codeObject) {
  Expected<object::ELF64LEFile> file = object::ELF64LEFile::create(codeObject);
  if (!file)
    return file.takeError();
  auto sections = file->sections();
  if (!sections)
    return sections.takeError();
  StringRef metadata;
  for (const object::ELF64LE::Shdr &section : *sections) {
    if (section.sh_type != ELF::SHT_NOTE)
      continue;
    Error error = Error::success();
    for (const object::ELF64LE::Note &note : file->notes(section, error))
      if (note.getType() == ELF::NT_AMDGPU_METADATA)
        metadata = note.getDescAsStringRef(section.sh_addralign);
    if (error)
      return error;
  }
  return metadata;
}

} // namespace

Expected<StringMap<AmdKernelUsage>> readKernelUsage(StringRef codeObject) {
  Expected<StringRef> metadata = findMetadata(codeObject);
  if (!metadata)
    return metadata.takeError();
  msgpack::Document document;
  if (!document.readFromBlob(*metadata, /*Multi=*/false))
    return createStringError("the code object has no metadata");

  StringMap<AmdKernelUsage> usage;
  for (msgpack::DocNode &node : document.getRoot().getMap(/*Convert=*/true)["amdhsa.kernels"].getArray(true)) {
    msgpack::MapDocNode &kernel = node.getMap(/*Convert=*/true);
    auto count = [&](StringRef key) -> uint32_t {
      return !kernel[key].isEmpty() && kernel[key].getKind() == msgpack::Type::UInt ? kernel[key].getUInt() : 0;
    };
    usage[kernel[".name"].toString()] = {.vectorRegisters = count(".vgpr_count"),
                                         .scalarRegisters = count(".sgpr_count"),
                                         .spilledVectorRegisters = count(".vgpr_spill_count"),
                                         .sharedBytes = count(".group_segment_fixed_size"),
                                         .stackBytes = count(".private_segment_fixed_size")};
  }
  return usage;
}

} // namespace kiln
