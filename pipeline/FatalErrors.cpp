#include "pipeline/FatalErrors.h"

#include "pipeline/common/ModuleTarget.h"

#include <llvm/Support/Regex.h>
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

std::optional<Location> findFunction(ModuleOp device, StringRef name) {
  std::optional<Location> found;
  device.walk([&](LLVM::LLVMFuncOp function) {
    if (function.getName() == name)
      found = function.getLoc();
  });
  return found;
}

/// LLVM names the nodes of its graph by their addresses, which differ from run to run.
std::string withoutAddresses(StringRef message) {
  llvm::Regex address("0x[0-9a-f]{8,}");
  std::string text = message.str();
  while (address.match(text))
    text = address.sub("_", text);
  return text;
}

} // namespace

void reportFatalError(ModuleOp device, Location fallback, StringRef message) {
  std::string cause = withoutAddresses(message.split('\n').first);
  if (!device) {
    emitError(fallback) << "LLVM cannot go on with this module: " << cause;
    return;
  }
  std::string target = findTarget(device)->getName();
  if (StringRef intrinsic = message.split("Cannot select: intrinsic %").second.trim(); !intrinsic.empty()) {
    Operation *op = findOpOfIntrinsic(device, intrinsic);
    emitError(op ? op->getLoc() : fallback) << target << " has no instruction for '" << intrinsic << "'";
    return;
  }
  Location place = findFunction(device, message.split("In function: ").second.trim()).value_or(fallback);
  // The node that could not be selected reads `ADDRESS: f32,ch = name<details> OPERANDS`.
  SmallVector<StringRef> node;
  if (llvm::Regex("^Cannot select: [^ ]+: ([^ ,]+)[^ ]* = ([A-Za-z0-9_:]+)").match(message, &node))
    emitError(place) << target << " has no instruction for LLVM's operation '" << node[2] << "'"
                     << (node[1] == "ch" ? "" : " that gives " + node[1].str());
  else
    emitError(place) << "LLVM cannot generate code for " << target << ": " << cause;
}

} // namespace kiln
