// The boundary between the caller's tensors and the drivers. Element type and layout stop here: a driver
// sees only small patches of f32 pixels, with their channels innermost or, along rows, in planes.
#pragma once

#include <optional>

#include "wino/gemm/lookahead.hpp"
#include "wino/io/epilogue.hpp"
#include "wino/plan/subproblems.hpp"
#include "winopool/simd/transpose.hpp"
#include "winopool/view.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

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

template <class Function>
void for_each_plane(const Box& box, Range channels, const Function& function) {
  for (Index image = 0; image < box[0].count; ++image)
    for (Index z = 0; z < box[1].count; ++z)
      function(Region{box[0][image], channels, box[1][z], box[2], box[3]});
}

/// A box's first element in a tensor, if there is a tensor, and the steps from there.
template <class T>
struct Placed {
  T* data = nullptr;
  Index channel_step = 0;
  Array<Index, 4> step = {};  ///< as a box has them

  Placed() = default;
  Placed(T* first, Index channel, const Array<Index, 4>& steps)
      : data(first), channel_step(channel), step(steps) {}
  Placed(const Grid<T>& grid, const Box& box, Range channels) {
    if (grid.data == nullptr) return;
    data = grid.at(box[0].first, channels.begin, box[1].first, box[2].first, box[3].first);
    channel_step = grid.channel_stride;
    step[0] = grid.batch_stride;
    // A lone pixel's step may be too large to multiply.
    for (Index i = 1; i < 4; ++i) step[i] = grid.stride[i - 1] * (box[i].count > 1 ? box[i].step : 1);
  }
  Placed(const Grid<T>& grid, const Region& region)
      : Placed(grid, {Steps{region.image}, Steps{region.z}, region.y, region.x}, region.channels) {}

  [[nodiscard]] bool rows_adjoin(Index columns) const { return step[2] == columns * step[3]; }
  [[nodiscard]] Planes<T> row(Index y) const { return {data + y * step[2], channel_step, step[3]}; }
};

/// A channels-last tensor of 16-bit values as one of words, if every pixel starts on a word.
template <class Word, class T>
std::optional<Grid<Word>> as_pairs(const Grid<T>& grid) {
  const Index strides = grid.batch_stride | grid.stride[0] | grid.stride[1] | grid.stride[2];
  if (strides % 2 != 0 || reinterpret_cast<std::uintptr_t>(grid.data) % sizeof(Word) != 0) return {};
  return Grid<Word>(reinterpret_cast<Word*>(grid.data), grid.batch_stride / 2,
                    {grid.stride[0] / 2, grid.stride[1] / 2, grid.stride[2] / 2}, grid.extent);
}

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

/// f32 pixels in scratch memory. Strides are in floats.
struct Patch {
  float* data;
  Index row_stride;
  Index pixel_stride;
  bool exact = false;      ///< whether other values lie beside each pixel's, which a read must leave alone
  Index plane_stride = 1;  ///< between channels, which only a patch with a pixel stride of 1 may set

  [[nodiscard]] float* at(Index y, Index x) const { return data + y * row_stride + x * pixel_stride; }
  [[nodiscard]] bool is_planar() const { return pixel_stride == 1; }
  /// The same from another pixel and channel on.
  [[nodiscard]] Patch from(Index y, Index x, Index channel = 0) const {
    return {at(y, x) + channel * plane_stride, row_stride, pixel_stride, exact, plane_stride};
  }
  [[nodiscard]] bool rows_adjoin(Index columns) const { return row_stride == columns * pixel_stride; }
};

/// For the guard: each pixel's largest |value * weight of its channel|, by `larger_size`.
struct PixelSizes {
  static constexpr Index row_stride = 160;

  const float* channel_weights = nullptr;  ///< for all channels of the tensor
  float* data = nullptr;

  [[nodiscard]] PixelSizes at(Index channel, Index y, Index x) const {
    return data == nullptr ? *this : PixelSizes{channel_weights + channel, data + y * row_stride + x};
  }
  [[gnu::always_inline]] void raise(Index x, Vec sizes) const {
    store_vec(data + x, larger_size(load_vec(data + x), sizes));
  }
};

class Reader {
 public:
  /// Copies a region, with padding where it lies outside the tensor, and raises `sizes` if they are given.
  /// Up to one vector of zeros may follow each pixel, but never replaces a value of the region.
  virtual void read(const Region& region, const Patch& patch, const PixelSizes& sizes) const = 0;
  virtual void expect(const Region& region, Lookahead& list) const = 0;
  /// The tensor itself, if it is already what a patch would be.
  [[nodiscard]] virtual const Grid<const float>* in_place() const = 0;
  /// Whether it gives the tensor's own values, with no operations on them.
  [[nodiscard]] virtual bool is_plain() const { return false; }
  /// A 16-bit tensor itself, if two channels make each word.
  [[nodiscard]] virtual std::optional<Grid<const float>> in_pairs() const { return {}; }

 protected:
  ~Reader() = default;
};

/// For a kernel that stores from its registers.
struct OutputInPlace {
  const Epilogue* epilogue;
  const float* bias;
  const float* slopes;
  Placed<float> output;
  Placed<const float> residual;
};

class Writer {
 public:
  /// Applies the post-ops to a patch and stores it. Pixels are read in whole vectors.
  virtual void write(const Region& region, const Patch& patch) const = 0;
  virtual void expect(const Region& region, Lookahead& list) const = 0;
  /// The box itself, if it is f32 in whole or masked vectors of channels.
  [[nodiscard]] virtual std::optional<OutputInPlace> in_place(const Box& box, Range channels) const = 0;
  /// The same for f16, if two channels make each word and the epilogue only clamps. It has no bias or slopes.
  [[nodiscard]] virtual std::optional<OutputInPlace> in_pairs(const Box& /*box*/, Range /*pairs*/) const {
    return {};
  }
  /// The region itself, if it is f32 with a row's pixels side by side, and the epilogue only clamps.
  [[nodiscard]] virtual std::optional<OutputInPlace> in_planes(const Region& /*region*/) const { return {}; }

 protected:
  ~Writer() = default;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
