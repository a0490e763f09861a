#pragma once

#include "client/ClientOptions.h"

#include <absl/base/thread_annotations.h>
#include <absl/synchronization/mutex.h>

#include <memory>

namespace kiln {

/// The contents of what `AccessOptions` names. Each is empty if it was not given.
struct Secrets {
  bool operator==(const Secrets &) const = default;

  std::string caCert;
  std::string clientCert;
  std::string clientKey;
  std::string token;
};

/// A client's certificates and token as they are now. Thread-safe.
class Credentials {
public:
  /// The error is INVALID_ARGUMENT. It names the file that is wrong, and quotes nothing from it.
  static absl::StatusOr<std::unique_ptr<Credentials>> load(const AccessOptions &options);

  /// The same object for as long as the files stay the same, or are unusable.
  std::shared_ptr<const Secrets> get();

private:
  Credentials(AccessOptions options, const Secrets &secrets)
      : options(std::move(options)), current(std::make_shared<Secrets>(secrets)) {}

  const AccessOptions options;
  absl::Mutex mutex;
  std::shared_ptr<const Secrets> current ABSL_GUARDED_BY(mutex);
};

} // namespace kiln
