#pragma once

#include "client/runtime/Device.h"
#include "client/runtime/Library.h"

#include <absl/container/node_hash_map.h>
#include <absl/synchronization/mutex.h>

#include <functional>

namespace kiln {

namespace v1 {
class CompileRequest;
} // namespace v1

/// Gives the bytes of the library that a request asks for. Several threads may call it at once.
using LibraryCompiler = std::function<absl::StatusOr<std::string>(const v1::CompileRequest &request)>;

/// The code that `--jit` libraries have had compiled for one device. Thread-safe.
class JitCache {
public:
  JitCache(Device &device, LibraryCompiler compiler) : device(device), compiler(std::move(compiler)) {}

  /// The source's library, which lasts as long as this. Threads that ask for one source wait for one compile, and hold
  /// up no other source. A failure is not kept, so the next call tries again.
  absl::StatusOr<const kiln_contents *> get(const kiln_source &source);

private:
  struct Slot {
    absl::Mutex mutex;
    std::unique_ptr<Library> library ABSL_GUARDED_BY(mutex);
  };

  absl::StatusOr<std::unique_ptr<Library>> compile(const kiln_source &source);

  Device &device;
  const LibraryCompiler compiler;
  absl::Mutex mutex;
  /// By a source's id.
  absl::node_hash_map<std::string, Slot> slots ABSL_GUARDED_BY(mutex);
};

} // namespace kiln
