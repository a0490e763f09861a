#include "pipeline/backend/cuda/NvFatbin.h"

#include "pipeline/backend/cuda/SymbolBinder.h"
#include "pipeline/target/Target.h"

#include <absl/strings/str_cat.h>

namespace kiln {

absl::StatusOr<NvFatbin> NvFatbin::bind(const absl::StatusOr<void *> &library) {
  if (!library.ok())
    return library.status();
  NvFatbin bound;
  SymbolBinder binder(*library);
  binder.bind("nvFatbinVersion", bound.version);
  binder.bind("nvFatbinGetErrorString", bound.getErrorString);
  binder.bind("nvFatbinCreate", bound.create);
  binder.bind("nvFatbinDestroy", bound.destroy);
  binder.bind("nvFatbinAddCubin", bound.addCubin);
  binder.bind("nvFatbinAddPTX", bound.addPtx);
  binder.bind("nvFatbinSize", bound.getSize);
  binder.bind("nvFatbinGet", bound.get);
  if (!binder.getStatus().ok())
    return binder.getStatus();
  return bound;
}

std::string NvFatbin::getVersion() const {
  unsigned major = 0;
  unsigned minor = 0;
  version(&major, &minor);
  return absl::StrCat(major, ".", minor);
}

absl::Status NvFatbin::check(int status) const {
  if (status == 0)
    return absl::OkStatus();
  const char *text = getErrorString(status);
  return absl::InvalidArgumentError(absl::StrCat("nvFatbin ended with status ", status, ": ", text ? text : ""));
}

absl::StatusOr<std::string> NvFatbin::fill(void *handle, const internal::v1::BundleJob &job) const {
  for (const internal::v1::BundleJob::Part &part : job.parts()) {
    absl::StatusOr<Target> target = Target::parse(part.target());
    if (!target.ok())
      return target.status();
    std::string architecture = part.target().substr(part.target().find('_') + 1);
    const std::string &code = part.binary();
    absl::Status added =
        check(target->isVirtual() ? addPtx(handle, code.c_str(), code.size() + 1, architecture.c_str(), "", "")
                                  : addCubin(handle, code.data(), code.size(), architecture.c_str(), ""));
    if (!added.ok())
      return added;
  }
  size_t size = 0;
  if (absl::Status sized = check(getSize(handle, &size)); !sized.ok())
    return sized;
  std::string fatbin(size, '\0');
  if (absl::Status written = check(get(handle, fatbin.data())); !written.ok())
    return written;
  return fatbin;
}

absl::StatusOr<std::string> NvFatbin::join(const internal::v1::BundleJob &job) const {
  // Newer drivers compress in ways that older ones cannot read.
  const char *options[] = {"-64", "-cuda", "-compress=false"};
  void *handle = nullptr;
  if (absl::Status created = check(create(&handle, options, std::size(options))); !created.ok())
    return created;
  absl::StatusOr<std::string> fatbin = fill(handle, job);
  destroy(&handle);
  return fatbin;
}

} // namespace kiln
