#include "client/runtime/HostArray.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

namespace kiln {
namespace {

/// In the order of their numbers.
constexpr ElementType kElementTypes[] = {
    {KILN_BOOL, "i1", 'b', 1},
    {KILN_I8, "i8", 'i', 1},
    {KILN_I16, "i16", 'i', 2},
    {KILN_I32, "i32", 'i', 4},
    {KILN_I64, "i64", 'i', 8},
    {KILN_U8, "ui8", 'u', 1},
    {KILN_U16, "ui16", 'u', 2},
    {KILN_U32, "ui32", 'u', 4},
    {KILN_U64, "ui64", 'u', 8},
    {KILN_F16, "f16", 'f', 2},
    {KILN_BF16, "bf16", 'V', 2},
    {KILN_F32, "f32", 'f', 4},
    {KILN_F64, "f64", 'f', 8},
    {KILN_COMPLEX_F32, "complex<f32>", 'c', 8},
    {KILN_COMPLEX_F64, "complex<f64>", 'c', 16},
};

} // namespace

std::span<const ElementType> getElementTypes() { return kElementTypes; }

const ElementType &getElementType(kiln_type type) { return kElementTypes[type - KILN_BOOL]; }

std::optional<uint64_t> countBytes(kiln_type type, std::span<const int64_t> shape) {
  int64_t bytes = getElementType(type).bytes;
  for (int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
      return std::nullopt;
  }
  return std::ranges::count(shape, 0) ? 0 : bytes;
}

std::string formatType(const HostArray &array) {
  std::string text;
  for (int64_t size : array.shape)
    absl::StrAppend(&text, size, "x");
  return text + getElementType(array.type).name;
}

std::string gatherElements(const std::string &storage, kiln_type type, std::span<const int64_t> shape,
                           std::span<const int64_t> strides, int64_t first) {
  const int64_t width = getElementType(type).bytes;
  std::string elements;
  elements.reserve(countBytes(type, shape).value_or(0));
  forEachPosition(shape, strides, first, [&](int64_t position) { elements.append(storage, position * width, width); });
  return elements;
}

} // namespace kiln
