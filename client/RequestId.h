/// The id under which a server has logged a call that failed. It travels as a payload of the error.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/cord.h>

#include <string>

namespace kiln {

/// The name of the payload, and of the trailer that it comes from.
inline constexpr char kRequestIdKey[] = "kiln-request-id";

/// Empty if no server gave the call one.
inline std::string getRequestId(const absl::Status &error) {
  return std::string(error.GetPayload(kRequestIdKey).value_or(absl::Cord()));
}

inline absl::Status withRequestId(absl::Status error, const std::string &id) {
  if (!id.empty())
    error.SetPayload(kRequestIdKey, absl::Cord(id));
  return error;
}

} // namespace kiln
