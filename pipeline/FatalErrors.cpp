#include "pipeline/FatalErrors.h"

#include "pipeline/common/ModuleTarget.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace kiln {
namespace {

/// The words of a name like `nvvm.mma.sync` or `llvm.nvvm.mma.m16n8k16`, without the vendor's.
SmallVector<StringRef> getWords(StringRef name) {
  name.consume_front("llvm.");
  SmallVector<StringRef> words;
  llvm::SplitString(name.split('.').second, words, "._");
  return words;
}

/// Ops are named after their intrinsics, if loosely.
Operation *findOpOfIntrinsic(ModuleOp device, StringRef intrinsic) {
  SmallVector<StringRef> wanted = getWords(intrinsic);
  Operation *best = nullptr;
  ptrdiff_t mostWords = 0;
  device.walk([&](Operation *op) {
    StringRef name = op->getName().getStringRef();
    if (auto call = dyn_cast<LLVM::CallIntrinsicOp>(op))
      name = call.getIntrin();
    else if (!name.starts_with("nvvm.") && !name.starts_with("rocdl."))
      return;
    SmallVector<StringRef> words = getWords(name);
    ptrdiff_t shared = std::ranges::mismatch(words, wanted).in1 - words.begin();
    if (shared > mostWords) {
      best = op;
      mostWords = shared;
    }
  });
  return best;
}

} // namespace

void reportFatalError(ModuleOp device, Location fallback, StringRef message) {
  if (!device) {
    emitError(fallback) << "LLVM cannot go on with this module: " << message;
    return;
  }
  std::string target = findTarget(device)->getName();
  StringRef intrinsic = message.split("Cannot select: intrinsic %").second.trim();
  if (intrinsic.empty()) {
    // Further lines dump LLVM's graph, with addresses that differ from run to run.
    emitError(fallback) << "LLVM cannot generate code for " << target << ": " << message.split('\n').first;
    return;
  }
  Operation *op = findOpOfIntrinsic(device, intrinsic);
  emitError(op ? op->getLoc() : fallback) << target << " has no instruction for '" << intrinsic << "'";
}

} // namespace kiln
