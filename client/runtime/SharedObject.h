#pragma once

#include <absl/status/statusor.h>

#include <dlfcn.h>

#include <memory>
#include <string>

namespace kiln {

/// Owns one handle from `dlopen`. Thread-safe.
class SharedObject {
public:
  /// The error is NOT_FOUND, with the loader's message. `flags` are added to RTLD_NOW and RTLD_LOCAL.
  static absl::StatusOr<SharedObject> open(const std::string &name, int flags = 0) {
    void *handle = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
    if (!handle)
      return absl::NotFoundError(::dlerror());
    return SharedObject(handle);
  }

  /// Points `pointer` at a function or a variable. False, with a null pointer, if there is none of that name.
  template <typename Type>
  bool find(const char *symbol, Type *&pointer) const {
    pointer = reinterpret_cast<Type *>(::dlsym(handle.get(), symbol));
    return pointer != nullptr;
  }

private:
  explicit SharedObject(void *handle) : handle(handle, ::dlclose) {}

  std::unique_ptr<void, int (*)(void *)> handle;
};

} // namespace kiln
