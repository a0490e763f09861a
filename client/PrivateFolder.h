/// Folders that only this user can enter. All of it is thread-safe.
#pragma once

#include <absl/status/status.h>

#include <filesystem>

namespace kiln {

/// False for a symbolic link.
bool isPrivate(const std::filesystem::path &folder);

/// Creates whatever is missing of `folder`'s path, each part private. UNAVAILABLE if that fails, or if `folder` was
/// there and is not private.
absl::Status createPrivateFolder(const std::filesystem::path &folder);

} // namespace kiln
