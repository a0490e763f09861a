#pragma once

#include "client/runtime/Device.h"
#include "client/runtime/HostArray.h"

#include <memory>

namespace kiln {

/// An argument or a result of an entry: a scalar, or a buffer that it owns on a device. The device must outlive it.
class DeviceValue {
public:
  /// Copies `array` to the device, with the strides, offset and alignment that `signature` asks for. The entry checks
  /// the type and the shape. INVALID_ARGUMENT if the elements cannot lie that way, and RESOURCE_EXHAUSTED without room.
  static absl::StatusOr<DeviceValue> upload(Device &device, const HostArray &array, const kiln_signature &signature);

  /// Takes over a result that an entry filled in.
  static DeviceValue adopt(Device &device, const kiln_value &value, const kiln_signature &signature);

  /// What to pass to an entry.
  const kiln_value &get() const { return value; }

  /// The elements, once what is enqueued has run.
  absl::StatusOr<HostArray> download() const;

private:
  struct Release {
    void operator()(void *address) const { device->release(address); }
    Device *device;
  };

  DeviceValue(Device &device, const kiln_signature &signature)
      : isScalar(signature.flags & KILN_SCALAR), allocation(nullptr, {&device}) {}

  Device &getDevice() const { return *allocation.get_deleter().device; }
  absl::Status store(const std::string &storage, int64_t alignment);

  kiln_value value = {};
  bool isScalar;
  std::unique_ptr<void, Release> allocation;
};

} // namespace kiln
