#pragma once

#include "pipeline/schedule/Point.h"

namespace kiln {

/// A loop over tiles that threads may share. `tiles` is an index of the host.
void forEachTile(Kernel &kernel, mlir::Value tiles, llvm::function_ref<void(mlir::Value tile)> body);

/// Goes from `begin` to `end` in whole packs, and then in single points, for which `body` gets no pack.
void forEachPack(Kernel &kernel, mlir::Value begin, mlir::Value end, const Pack &pack,
                 llvm::function_ref<void(mlir::Value first, const Pack *pack)> body);

/// A pack along `axis` that fills `vectors` of the target's registers, or fewer if the axis is short.
Pack chooseCpuPack(Kernel &kernel, size_t axis, int64_t vectors);

/// Tiles of rows, in vectors along the rows or across them. It is right for every fusion.
void scheduleCpuRows(Kernel &kernel);
void scheduleCpuContraction(Kernel &kernel, const Contraction &contraction);

} // namespace kiln
