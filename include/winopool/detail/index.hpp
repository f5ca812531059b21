// The index type, and the integer arithmetic that blocking and splitting share.
#pragma once

#include <algorithm>
#include <cstddef>

#include "winopool/simd/platform.hpp"

namespace winopool {

using Index = std::ptrdiff_t;

/// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] constexpr Index size() const { return end - begin; }
  [[nodiscard]] constexpr bool contains(Index i) const { return begin <= i && i < end; }
};

/// The most elements in a tensor, and the most that its strides may span.
inline constexpr Index max_elements = Index{1} << 48;
/// The largest kernel, stride, dilation or padding.
inline constexpr Index max_parameter = Index{1} << 30;

namespace detail {

/// For a >= 0 and b > 0.
constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

/// a * b for non-negative factors, held just above `max_elements` so that it cannot overflow.
constexpr Index capped_product(Index a, Index b) {
  Index product = 0;
  return __builtin_mul_overflow(a, b, &product) ? max_elements + 1 : std::min(product, max_elements + 1);
}

/// One of `parts` consecutive ranges that cover [0, total) and differ in size by one at most. The larger ones
/// are spread out, so that runs of them are even too, unless that arithmetic could overflow.
constexpr Range share(Index total, Index parts, Index part) {
  const Index size = total / parts;
  const Index larger = total % parts;
  const auto start = [=](Index i) {
    return i * size + (parts <= max_parameter ? i * larger / parts : std::min(i, larger));
  };
  return {start(part), start(part + 1)};
}

constexpr Range overlap(Range a, Range b) {
  const Index begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// The i in [0, count) for which first + i * step lies in [0, extent).
constexpr Range inside(Index first, Index step, Index count, Index extent) {
  const auto steps_to = [=](Index position) {
    const Index distance = std::max<Index>(position - first, 0);
    return std::min(count, step == 1 ? distance : ceil_div(distance, step));
  };
  return {steps_to(0), steps_to(extent)};
}

/// An index as the standard containers want it.
constexpr std::size_t to_size(Index i) { return static_cast<std::size_t>(i); }

/// An index as a model wants it.
constexpr double real(Index i) { return static_cast<double>(i); }

/// A fixed-size array with a signed index.
template <class T, Index n>
struct Array {
  T items[to_size(n)];

  [[gnu::always_inline]] constexpr T& operator[](Index i) { return items[i]; }
  [[gnu::always_inline]] constexpr const T& operator[](Index i) const { return items[i]; }
  constexpr T* begin() { return items; }
  constexpr T* end() { return items + n; }
  [[nodiscard]] constexpr const T* begin() const { return items; }
  [[nodiscard]] constexpr const T* end() const { return items + n; }
  bool operator==(const Array&) const = default;
};

}  // namespace detail
}  // namespace winopool
