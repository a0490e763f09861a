#pragma once

#include "client/runtime/Device.h"
#include "client/runtime/HostArray.h"

#include <memory>

namespace kiln {

/// An argument or a result of an entry: a scalar, or a buffer on a device, which is released with the last value
/// that has it. The device must outlive it.
class DeviceValue {
public:
  /// Copies `array` to the device, with the strides, offset and alignment that `signature` asks for. The entry checks
  /// the type and the shape. INVALID_ARGUMENT if the elements cannot lie that way, and RESOURCE_EXHAUSTED without room.
  static absl::StatusOr<DeviceValue> upload(Device &device, const HostArray &array, const kiln_signature &signature);

  /// Takes over a result that an entry filled in.
  static DeviceValue adopt(Device &device, const kiln_value &value, const kiln_signature &signature);

  /// A result that an entry wrote over an offered argument, whose buffer stays its owner's.
  static DeviceValue borrow(Device &device, const kiln_value &value, const kiln_signature &signature);

  /// Lets entries overwrite a tensor's elements from now on, or no more.
  void setOffered(bool isOffered) { value.flags = (value.flags & ~KILN_OFFERED) | (isOffered ? KILN_OFFERED : 0); }

  /// Keeps the buffer for as long as this value too, if it is that of `owner`.
  void shareWith(const DeviceValue &owner);

  /// What to pass to an entry.
  const kiln_value &get() const { return value; }

  /// The elements, once what is enqueued has run.
  absl::StatusOr<HostArray> download() const;

private:
  DeviceValue(Device &device, const kiln_signature &signature)
      : device(&device), isScalar(signature.flags & KILN_SCALAR) {}

  void own(void *address);
  absl::Status store(const std::string &storage, int64_t alignment);

  Device *device;
  kiln_value value = {};
  bool isScalar;
  std::shared_ptr<void> allocation;
};

} // namespace kiln
