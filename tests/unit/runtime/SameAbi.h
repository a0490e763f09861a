/// Whether a call through one function type reaches a function of another with the values intact.
#pragma once

#include <cstddef>
#include <type_traits>

namespace kiln {

/// How a 64-bit host passes a value. To it a pointer, an enum and an integer of one size are the same, but what a
/// pointer to a number, or to a pointer, points to must have the right size too.
struct Passing {
  size_t bytes = 0;
  bool isFloat = false;
  size_t pointeeBytes = 0;

  bool operator==(const Passing &) const = default;
};

template <typename Type>
constexpr Passing getPassing() {
  static_assert(std::is_scalar_v<Type>);
  using Pointee = std::remove_pointer_t<Type>;
  Passing passing{.bytes = sizeof(Type), .isFloat = std::is_floating_point_v<Pointee>};
  if constexpr (std::is_pointer_v<Type> && std::is_scalar_v<Pointee>)
    passing.pointeeBytes = sizeof(Pointee);
  return passing;
}

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool hasSameAbi(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  if constexpr (sizeof...(Ours) == sizeof...(Theirs))
    return getPassing<OurResult>() == getPassing<TheirResult>() &&
           ((getPassing<Ours>() == getPassing<Theirs>()) && ...);
  return false;
}

/// It compares types alone, so the vendor's library need not be linked.
template <typename Ours, typename Theirs>
constexpr bool kSameAbi = hasSameAbi(std::decay_t<Ours>(), std::decay_t<Theirs>());

static_assert(kSameAbi<int(void *, int *), unsigned(unsigned long, unsigned *)>);
static_assert(!kSameAbi<int(int), int(size_t)> && !kSameAbi<int(int *), int(size_t *)>);
static_assert(!kSameAbi<int(int), int(float)> && !kSameAbi<int(int), int(int, int)>);

} // namespace kiln
