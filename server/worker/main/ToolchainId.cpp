#include "server/worker/main/ToolchainId.h"

#include "support/Sha256.h"

#include <absl/strings/str_cat.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/xxhash.h>

#include <link.h>
#include <sys/auxv.h>

namespace kiln {
namespace {

/// The files are trusted, and there are hundreds of megabytes of them, so a fast hash does the bulk.
void append(std::string &summary, llvm::StringRef bytes) {
  llvm::XXH128_hash_t hash = llvm::xxh3_128bits({bytes.bytes_begin(), bytes.size()});
  absl::StrAppend(&summary, bytes.size(), ":", hash.high64, ":", hash.low64, "\n");
}

absl::Status appendFile(std::string &summary, const std::string &path) {
  namespace fs = llvm::sys::fs;
  llvm::Expected<fs::file_t> file = fs::openNativeFileForRead(path);
  if (!file)
    return absl::UnavailableError("cannot read " + path + ": " + toString(file.takeError()));
  fs::file_status status;
  std::error_code error = fs::status(*file, status);
  if (!error)
    if (fs::mapped_file_region contents(*file, fs::mapped_file_region::readonly, status.getSize(), 0, error); !error)
      append(summary, {contents.const_data(), contents.size()});
  error = error ? error : fs::closeFile(*file);
  return error ? absl::UnavailableError("cannot read " + path + ": " + error.message()) : absl::OkStatus();
}

std::vector<std::string> listLoadedFiles() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info *loaded, size_t, void *list) {
        // The kernel's own library is no file.
        if (loaded->dlpi_addr != getauxval(AT_SYSINFO_EHDR))
          static_cast<std::vector<std::string> *>(list)->emplace_back(*loaded->dlpi_name ? loaded->dlpi_name
                                                                                         : "/proc/self/exe");
        return 0;
      },
      &paths);
  return paths;
}

} // namespace

absl::StatusOr<std::string> computeToolchainId(const VendorLibraries &libraries) {
  std::string summary;
  for (const std::string &path : listLoadedFiles())
    if (absl::Status read = appendFile(summary, path); !read.ok())
      return read;
  for (const auto *bitcode : {&libraries.libdevice, &libraries.rocmDeviceLibraries}) {
    summary += "bitcode\n";
    if (bitcode->ok())
      for (const std::string &file : **bitcode)
        append(summary, file);
  }
  return toHex(sha256(summary));
}

} // namespace kiln
