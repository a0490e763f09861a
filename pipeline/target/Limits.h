/// The pipeline's limits on any module, which the daemon advertises.
#pragma once

namespace kiln {

/// Of brackets in text, and of regions.
inline constexpr int kMaxNesting = 1000;

/// The stack that a job runs on, which holds that much nesting.
inline constexpr unsigned kJobStackBytes = 64 << 20;

/// In one result.
inline constexpr int kMaxDiagnostics = 100;

} // namespace kiln
