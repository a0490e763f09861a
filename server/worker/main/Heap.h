/// Lays out the fork server's heap so that a worker takes few page faults in it.
#pragma once

namespace kiln {

/// Has the heap keep what jobs free, and take even large blocks from its own end. Call it first.
void configureHeap();

/// Uses up the gaps in the heap, and leaves its end to huge pages where the kernel has them. What a worker allocates
/// then lies in a few new pages, and not in thousands of old ones that it would have to copy. Call it once
/// the compiler is warm.
void packHeap();

} // namespace kiln
