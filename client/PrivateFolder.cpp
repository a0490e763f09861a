#include "client/PrivateFolder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace kiln {

bool isPrivate(const std::filesystem::path &folder) {
  struct stat info;
  return ::lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == ::geteuid() &&
         (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

absl::Status createPrivateFolder(const std::filesystem::path &folder) {
  std::filesystem::path prefix;
  for (const std::filesystem::path &part : folder) {
    prefix /= part;
    if (::mkdir(prefix.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      const char *cause = std::strerror(errno);
      return absl::UnavailableError("cannot create " + prefix.native() + ": " + cause);
    }
  }
  if (!isPrivate(folder))
    return absl::UnavailableError(folder.native() + " is not a folder that only this user can enter; remove it");
  return absl::OkStatus();
}

} // namespace kiln
