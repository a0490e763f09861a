/// The pipeline's limits on any module, which the daemon advertises.
#pragma once

namespace kiln {

/// Of brackets in text, and of regions.
inline constexpr int kMaxNesting = 1000;

/// In one result.
inline constexpr int kMaxDiagnostics = 100;

} // namespace kiln
