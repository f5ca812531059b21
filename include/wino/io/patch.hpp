// The boundary between the caller's tensors and the drivers. Element type and layout stop here: a driver
// sees only small patches of f32 pixels with their channels innermost.
#pragma once

#include <cstdint>

#include "wino/gemm/lookahead.hpp"
#include "winopool/view.hpp"

namespace winopool::detail {

/// The positions first, first + step, ... along one axis.
struct Steps {
  Index first = 0;
  Index count = 1;
  Index step = 1;

  constexpr Index operator[](Index i) const { return first + i * step; }
  [[nodiscard]] constexpr Steps slice(Range range) const {
    return {(*this)[range.begin], range.size(), step};
  }
};

/// A rectangle of pixels in one plane of a tensor.
struct Region {
  Index image;
  Range channels;
  Index z;
  Steps y;
  Steps x;

  template <class T>
  [[nodiscard]] Range rows_inside(const Grid<T>& grid) const {
    return Range{0, grid.extent[0]}.contains(z) ? inside(y.first, y.step, y.count, grid.extent[1]) : Range{};
  }
  template <class T>
  [[nodiscard]] Range columns_inside(const Grid<T>& grid) const {
    return inside(x.first, x.step, x.count, grid.extent[2]);
  }
};

/// Lists the memory under the part of a region that lies inside a tensor.
template <Layout L, class T>
void list_memory(const Grid<T>& grid, const Region& region, Lookahead& list) {
  const Steps y = region.y.slice(region.rows_inside(grid));
  const Steps x = region.x.slice(region.columns_inside(grid));
  if (y.count == 0 || x.count == 0) return;
  const Index channels = region.channels.size();
  const bool pixels_adjoin = L == nchw || x.step * grid.stride[2] == channels;
  const Index run = L == nchw ? (x.count - 1) * x.step + 1 : channels * (pixels_adjoin ? x.count : 1);
  for (Index c = 0; c < (L == nchw ? channels : 1); ++c)
    for (Index row = 0; row < y.count; ++row)
      for (Index column = 0; column < (pixels_adjoin ? 1 : x.count); ++column)
        list.add(grid.at(region.image, region.channels.begin + c, region.z, y[row], x[column]),
                 run * Index{sizeof(T)});
}

/// Lengthens a stride of floats by a cache line if it is a multiple of `lines` of them, since its steps would
/// then crowd into few cache sets.
constexpr Index spread(Index floats, Index lines = 4) {
  constexpr Index line = cache_line / Index{sizeof(float)};
  return floats % (lines * line) == 0 && floats > lines * line ? floats + line : floats;
}

/// f32 pixels in scratch memory. Strides are in floats.
struct Patch {
  float* data;
  Index row_stride;
  Index pixel_stride;

  [[nodiscard]] float* at(Index y, Index x) const { return data + y * row_stride + x * pixel_stride; }
  [[nodiscard]] bool rows_adjoin(Index columns) const { return row_stride == columns * pixel_stride; }
};

/// For the guard: the `magnitude_bits` of each pixel's largest value times the weight of its channel.
struct PixelSizes {
  static constexpr Index row_stride = 160;

  const float* channel_weights = nullptr;  ///< for all channels of the tensor
  std::int32_t* data = nullptr;
};

class Reader {
 public:
  /// Copies a region, with zeros where it lies outside the tensor, and raises `sizes` if they are given.
  /// Up to one vector of zeros may follow each pixel, but never replaces a value of the region.
  virtual void read(const Region& region, const Patch& patch, const PixelSizes& sizes) const = 0;
  virtual void expect(const Region& region, Lookahead& list) const = 0;
  /// The tensor itself, if it is already what a patch would be.
  [[nodiscard]] virtual const Grid<const float>* in_place() const = 0;

 protected:
  ~Reader() = default;
};

class Writer {
 public:
  /// Applies the post-ops to a patch and stores it. Pixels are read in whole vectors.
  virtual void write(const Region& region, const Patch& patch) const = 0;
  virtual void expect(const Region& region, Lookahead& list) const = 0;

 protected:
  ~Writer() = default;
};

}  // namespace winopool::detail
