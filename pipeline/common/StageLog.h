#pragma once

#include "kiln/v1/result.pb.h"

#include <llvm/ADT/STLFunctionalExtras.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/PassManager.h>

#include <chrono>
#include <functional>
#include <string_view>

namespace kiln {

/// Names the stages of one job, announces each and records its time in the result.
class StageLog {
public:
  StageLog(v1::Result &result, std::function<void(std::string_view)> announce)
      : result(result), announce(std::move(announce)) {}

  /// Ends the running stage and starts another.
  void start(std::string_view name);

  /// A stage that consists of passes.
  mlir::LogicalResult run(std::string_view name, mlir::ModuleOp module,
                          llvm::function_ref<void(mlir::OpPassManager &)> addPasses);

  /// Ends the running stage.
  void finish();

  /// The stage that was started last.
  std::string getCurrent() const;

private:
  v1::Result &result;
  std::function<void(std::string_view)> announce;
  std::chrono::steady_clock::time_point started;
};

} // namespace kiln
