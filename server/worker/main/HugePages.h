#pragma once

#include "server/worker/main/HotPages.h"

namespace kiln {

/// Replaces the parts of libraries that jobs read most with copies in pages of 2 MiB. A fork shares such a page as one
/// entry, where a worker would map, and at its exit unmap, 512 pages of a file. No byte changes, and where the kernel
/// refuses, the file stays.
void copyToHugePages(const HotPages &hot);

} // namespace kiln
