#include "server/worker/main/Mappings.h"

#include <sys/mman.h>

#include <fstream>
#include <sstream>

namespace kiln {

std::vector<Mapping> listMappings() {
  std::vector<Mapping> mappings;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t start = 0, end = 0, inode = 0;
    char dash = 0;
    std::string letters, offset, device;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> letters >> offset >> device >> inode;
    int access = 0;
    for (auto [letter, bit] : {std::pair('r', PROT_READ), {'w', PROT_WRITE}, {'x', PROT_EXEC}})
      access |= letters.find(letter) == std::string::npos ? 0 : bit;
    mappings.push_back({reinterpret_cast<char *>(start), reinterpret_cast<char *>(end), access, inode != 0});
  }
  return mappings;
}

} // namespace kiln
