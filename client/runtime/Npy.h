/// NumPy's `.npy` format, in which bfloat16 is two raw bytes (`V2`). All of it is thread-safe.
#pragma once

#include "client/runtime/HostArray.h"

#include <absl/status/statusor.h>

#include <iosfwd>
#include <string>

namespace kiln {

/// Reads versions 1 to 3, in either byte order and in C or Fortran order, to the end of `stream`. The error is
/// INVALID_ARGUMENT. It never takes much more memory than the stream really holds, whatever the header says.
absl::StatusOr<HostArray> readNpy(std::istream &stream);

/// The same for a file, which the error names.
absl::StatusOr<HostArray> readNpyFile(const std::string &path);

/// A file's contents: version 1, little-endian, in C order.
std::string formatNpy(const HostArray &array);

} // namespace kiln
