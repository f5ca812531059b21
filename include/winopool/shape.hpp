// The logical size of a tensor, which means the same in every layout.
#pragma once

#include <concepts>
#include <iterator>
#include <string>

#include "winopool/detail/index.hpp"
#include "winopool/error.hpp"

namespace winopool {

inline constexpr Index max_rank = 3;

/// Up to three numbers, one per spatial axis, outermost first. As an option, one number serves every axis.
class Extents {
 public:
  constexpr Extents() = default;

  template <std::integral... I>
    requires(sizeof...(I) >= 1 && sizeof...(I) <= max_rank)
  constexpr Extents(I... values) : values_{static_cast<Index>(values)...}, size_(sizeof...(I)) {}

  /// From a container of integers, such as a `std::vector<int>`.
  template <class Container>
    requires std::integral<typename Container::value_type>
  Extents(const Container& values) {
    for (const auto value : values) push_back(static_cast<Index>(value));
  }

  void push_back(Index value) {
    if (size_ == max_rank) detail::fail("more than 3 spatial axes: at most 3 are supported");
    values_[size_++] = value;
  }

  [[nodiscard]] constexpr Index size() const { return size_; }
  [[nodiscard]] constexpr bool empty() const { return size_ == 0; }
  constexpr Index& operator[](Index axis) { return values_[axis]; }
  constexpr Index operator[](Index axis) const { return values_[axis]; }
  [[nodiscard]] constexpr const Index* begin() const { return values_.begin(); }
  [[nodiscard]] constexpr const Index* end() const { return values_.begin() + size_; }
  constexpr bool operator==(const Extents&) const = default;

  /// The product of non-negative extents. Anything over `max_elements` means too large.
  [[nodiscard]] constexpr Index volume() const {
    Index product = 1;
    for (const Index extent : *this) product = detail::capped_product(product, extent);
    return product;
  }

 private:
  detail::Array<Index, max_rank> values_{};
  Index size_ = 0;
};

struct Shape {
  Index batch = 1;
  Index channels = 1;
  Extents spatial = {};

  [[nodiscard]] constexpr Index rank() const { return spatial.size(); }
  /// The number of elements. Anything over `max_elements` means too large.
  [[nodiscard]] constexpr Index size() const {
    return detail::capped_product(detail::capped_product(batch, channels), spatial.volume());
  }
  constexpr bool operator==(const Shape&) const = default;
};

/// As in "56x56".
inline std::string to_string(const Extents& extents) {
  std::string text;
  for (const Index extent : extents) text += detail::concat(text.empty() ? "" : "x", extent);
  return text.empty() ? "none" : text;
}

/// As in "(batch 1, 64 channels, 56x56)".
inline std::string to_string(const Shape& shape) {
  return detail::concat("(batch ", shape.batch, ", ", shape.channels, " channels, ", shape.spatial, ")");
}

namespace detail {

/// Depth, height and width. Kernels see every tensor as three-dimensional.
using Volume = Array<Index, max_rank>;

/// Extends `extents` to three axes by putting `filler` in front.
constexpr Volume to_volume(const Extents& extents, Index filler) {
  Volume volume{filler, filler, filler};
  for (Index axis = 0; axis < extents.size(); ++axis)
    volume[max_rank - extents.size() + axis] = extents[axis];
  return volume;
}

/// The innermost `rank` axes of a volume.
inline Extents to_extents(const Volume& volume, Index rank) {
  Extents extents;
  for (Index axis = max_rank - rank; axis < max_rank; ++axis) extents.push_back(volume[axis]);
  return extents;
}

inline Refusal check_shape(std::string_view name, const Shape& shape) {
  if (shape.rank() == 0) return concat(name, " has no spatial axis: it needs 1 to 3");
  if (shape.batch < 0 || shape.channels < 1 ||
      *std::min_element(shape.spatial.begin(), shape.spatial.end()) < 1)
    return concat(name, " has shape ", shape,
                  ": the batch must be 0 or more, and every other size 1 or more");
  if (Shape{std::max<Index>(shape.batch, 1), shape.channels, shape.spatial}.size() > max_elements)
    return concat(name, " has shape ", shape, ", which is too large: the limit is 2^48 elements");
  return {};
}

}  // namespace detail
}  // namespace winopool
