// The boundary between the caller's tensors and the drivers. Element type and layout stop here: a driver
// sees only small patches of f32 pixels with their channels innermost.
#pragma once

#include <cstdint>
#include <optional>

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
};

/// f32 pixels in scratch memory. Strides are in floats.
struct Patch {
  float* data;
  Index row_stride;
  Index pixel_stride;

  [[nodiscard]] float* at(Index y, Index x) const { return data + y * row_stride + x * pixel_stride; }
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
  /// The tensor itself, if it is already what a patch would be.
  [[nodiscard]] virtual const Grid<const float>* in_place() const = 0;
  [[nodiscard]] virtual Layout layout() const = 0;

 protected:
  ~Reader() = default;
};

class Writer {
 public:
  /// Applies the post-ops to a patch and stores it. Pixels are read in whole vectors.
  virtual void write(const Region& region, const Patch& patch) const = 0;

 protected:
  ~Writer() = default;
};

}  // namespace winopool::detail
