#pragma once

#include <absl/status/status.h>

#include <dlfcn.h>

namespace kiln {

/// Looks up the functions of a vendor's library, and remembers the first that it lacks.
class SymbolBinder {
public:
  explicit SymbolBinder(void *library) : library(library) {}

  template <typename Function>
  void bind(const char *name, Function *&function) {
    function = reinterpret_cast<Function *>(dlsym(library, name));
    if (!function)
      status.Update(absl::FailedPreconditionError("the server's NVIDIA library lacks " + std::string(name) +
                                                  ": install that of CUDA 13"));
  }

  const absl::Status &getStatus() const { return status; }

private:
  void *library;
  absl::Status status;
};

} // namespace kiln
