// A strided window onto memory that the caller owns.
#pragma once

#include <concepts>
#include <iterator>
#include <string_view>
#include <type_traits>

#include "winopool/shape.hpp"

namespace winopool {

/// Channels first or channels last, at any rank.
enum class Layout { nchw, nhwc };
inline constexpr Layout nchw = Layout::nchw;
inline constexpr Layout nhwc = Layout::nhwc;

constexpr std::string_view to_string(Layout layout) { return layout == nchw ? "NCHW" : "NHWC"; }

/// Steps between neighbours, in elements. The innermost axis of the layout must have a step of 1.
struct Strides {
  Index batch = 0;
  Index channel = 0;
  Extents spatial = {};

  constexpr bool operator==(const Strides&) const = default;
};

/// The strides of a tensor without gaps.
constexpr Strides dense_strides(const Shape& shape, Layout layout) {
  Strides strides{.spatial = shape.spatial};
  Index step = layout == nhwc ? shape.channels : 1;
  for (Index axis = shape.rank() - 1; axis >= 0; --axis) {
    strides.spatial[axis] = step;
    step = detail::capped_product(step, shape.spatial[axis]);
  }
  strides.channel = layout == nhwc ? 1 : step;
  strides.batch = layout == nhwc ? step : detail::capped_product(step, shape.channels);
  return strides;
}

namespace detail {

template <class Container, class T>
concept ContiguousOf = requires(Container& container) {
  { std::data(container) } -> std::convertible_to<T*>;
  std::size(container);
};

}  // namespace detail

template <class T, Layout L>
class View {
 public:
  /// No tensor, for an optional argument.
  constexpr View() = default;
  constexpr View(T* data, const Shape& shape) : View(data, shape, dense_strides(shape, L)) {}
  constexpr View(T* data, const Shape& shape, const Strides& strides)
      : data_(data), shape_(shape), strides_(strides) {}

  /// Over a `std::span`, a `std::vector` or the like, which must hold the whole shape.
  template <detail::ContiguousOf<T> Container>
  View(Container&& elements, const Shape& shape) : View(std::data(elements), shape) {
    if (static_cast<Index>(std::size(elements)) < shape.size())
      detail::fail(detail::concat("shape ", shape, " needs ", shape.size(),
                                  " elements, but the container has ", std::size(elements)));
  }

  /// Over an Eigen tensor of rank 3 to 5, whose axes are taken in memory order, outermost first.
  template <detail::ContiguousOf<T> EigenTensor>
    requires(std::remove_cvref_t<EigenTensor>::NumIndices >= 3)
  explicit View(EigenTensor&& tensor) : View(tensor.data(), shape_of(tensor)) {}

  /// A view of mutable elements is also a view of constant ones.
  template <class U>
    requires std::same_as<const U, T>
  constexpr View(const View<U, L>& other) : View(other.data(), other.shape(), other.strides()) {}

  [[nodiscard]] constexpr T* data() const { return data_; }
  [[nodiscard]] constexpr const Shape& shape() const { return shape_; }
  [[nodiscard]] constexpr const Strides& strides() const { return strides_; }
  /// False for a default-constructed view.
  explicit constexpr operator bool() const { return data_ != nullptr || shape_.rank() > 0; }

  /// One element, indexed as (image, channel, position...) in either layout.
  template <std::integral... I>
  constexpr T& operator()(Index image, Index channel, I... position) const {
    return data_[image * strides_.batch + channel * strides_.channel + offset(Extents(position...))];
  }

  /// `count` channels, starting at `first`.
  [[nodiscard]] View channels(Index first, Index count) const {
    if (first < 0 || count < 1 || count > shape_.channels || first > shape_.channels - count)
      detail::fail(detail::concat(count, " channels from ", first, " do not lie within ", shape_));
    return {data_ + checked_offset(first, strides_.channel), {shape_.batch, count, shape_.spatial}, strides_};
  }

  /// The box of the given `size` whose first corner is `origin`.
  [[nodiscard]] View crop(const Extents& origin, const Extents& size) const {
    bool fits = origin.size() == shape_.rank() && size.size() == shape_.rank();
    for (Index axis = 0; fits && axis < shape_.rank(); ++axis)
      fits = origin[axis] >= 0 && size[axis] >= 1 && size[axis] <= shape_.spatial[axis] &&
             origin[axis] <= shape_.spatial[axis] - size[axis];
    if (!fits)
      detail::fail(detail::concat("a crop of ", size, " at ", origin, " does not lie within ", shape_));
    Index first = 0;
    for (Index axis = 0; axis < shape_.rank(); ++axis)
      first += checked_offset(origin[axis], strides_.spatial[axis]);
    return {data_ + first, {shape_.batch, shape_.channels, size}, strides_};
  }

 private:
  /// Nothing has checked a view's shape and strides before a call takes it, so a slice must.
  static Index checked_offset(Index position, Index stride) {
    const Index offset = detail::capped_product(position, stride);
    if (offset > max_elements || offset < -max_elements)
      detail::fail(detail::concat("position ", position, " at a stride of ", stride,
                                  " is too far: the limit is 2^48 elements"));
    return offset;
  }

  [[nodiscard]] constexpr Index offset(const Extents& position) const {
    Index sum = 0;
    for (Index axis = 0; axis < position.size(); ++axis) sum += position[axis] * strides_.spatial[axis];
    return sum;
  }

  template <class EigenTensor>
  static Shape shape_of(const EigenTensor& tensor) {
    constexpr Index axes = EigenTensor::NumIndices;
    constexpr bool row_major = static_cast<int>(EigenTensor::Layout) != 0;
    const auto extent = [&](Index axis) {
      // Eigen's indices are signed for some tensors and unsigned for others. This widens to either.
      return tensor.dimensions()[static_cast<unsigned>(row_major ? axis : axes - 1 - axis)];
    };
    Shape shape{.batch = extent(0), .channels = extent(L == nchw ? 1 : axes - 1)};
    for (Index axis = 0; axis < axes - 2; ++axis) shape.spatial.push_back(extent(axis + (L == nchw ? 2 : 1)));
    return shape;
  }

  T* data_ = nullptr;
  Shape shape_;
  Strides strides_;
};

namespace detail {

/// A view as kernels address it: always three spatial axes, and the layout only in the strides.
template <class T>
struct Grid {
  T* data;
  Index batch_stride;
  Index channel_stride;
  Volume stride;
  Volume extent;

  template <class U, Layout L>
  explicit Grid(const View<U, L>& view)
      : data(view.data()),
        batch_stride(view.strides().batch),
        channel_stride(view.strides().channel),
        stride(to_volume(view.strides().spatial, 0)),
        extent(to_volume(view.shape().spatial, 1)) {}

  /// With its channels side by side.
  Grid(T* first, Index batch, const Volume& strides, const Volume& extents)
      : data(first), batch_stride(batch), channel_stride(1), stride(strides), extent(extents) {}

  /// Without some of its innermost axes, whose extent is 1.
  [[nodiscard]] Grid squeezed(Index axes) const {
    Grid grid = *this;
    for (; axes > 0; --axes) {
      grid.stride = {0, grid.stride[0], grid.stride[1]};
      grid.extent = {1, grid.extent[0], grid.extent[1]};
    }
    return grid;
  }

  [[nodiscard]] T* at(Index image, Index channel, Index z, Index y, Index x) const {
    return data +
           (image * batch_stride + channel * channel_stride + z * stride[0] + y * stride[1] + x * stride[2]);
  }
};

}  // namespace detail
}  // namespace winopool
