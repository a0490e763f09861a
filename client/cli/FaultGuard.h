#pragma once

namespace kiln {

/// From now on, a bad access, a bad instruction, a division by zero or an overflow of this thread's stack ends the
/// process with a message and `ExitStatus::Device`, as a fault on a GPU does. Call it once, before generated code runs.
void exitOnFault();

} // namespace kiln
