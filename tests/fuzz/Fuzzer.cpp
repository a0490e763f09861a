#include "tests/fuzz/Fuzzer.h"

#include <cstdint>

extern "C" int testOneInput(const uint8_t *data, size_t size) __asm__("LLVMFuzzerTestOneInput");

int testOneInput(const uint8_t *data, size_t size) {
  kiln::fuzz({reinterpret_cast<const char *>(data), size});
  return 0;
}
