// Stores a block's sums in the caller's arrays, in the order of the filters.
#pragma once

#include "wino/plan/filter_map.hpp"
#include "wino/plan/gradient.hpp"
#include "winopool/simd/transpose.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The caller's arrays. Either may be null.
struct GradientTarget {
  float* data;
  float* bias;
  FilterShape shape;
  bool accumulate;

  [[nodiscard]] bool takes_bias_of(const ChannelBlock& block) const {
    return bias != nullptr && block.rows.begin == 0;
  }

  /// Stores the sums of some of a block's rows. The bias goes with the first.
  void write(const ChannelBlock& block, Range rows, const float* sums) const {
    const FilterSteps steps(shape);
    const Index taps = shape.kernel.volume();
    const Index stride = block.stride();
    if (takes_bias_of(block) && rows.begin == 0)
      copy_into(bias + block.outputs.begin, sums + block.bias_offset(taps), block.outputs.size());
    if (data == nullptr) return;
    sums += rows.begin * taps * stride;
    float* const first =
        data + block.outputs.begin * steps.first + (block.rows.begin + rows.begin) * steps.second;
    if (shape.order == FilterOrder::oihw)
      return transpose_into({first, steps.first}, sums, stride, block.outputs.size(), rows.size() * taps);
    for (Index tap = 0; tap < taps; ++tap, sums += stride) {
      if (shape.order == FilterOrder::ohwi)
        transpose_into({first + tap * steps.tap, steps.first}, sums, taps * stride, block.outputs.size(),
                       rows.size());
      for (Index row = 0; shape.order == FilterOrder::hwio && row < rows.size(); ++row)
        copy_into(first + tap * steps.tap + row * steps.second, sums + row * taps * stride,
                  block.outputs.size());
    }
  }

 private:
  void copy_into(float* to, const float* sums, Index size) const {
    if (!accumulate) clear_floats(to, size);
    add_floats(to, sums, size);
  }

  void transpose_into(const Planes<float> to, const float* sums, Index pitch, Index filters,
                      Index weights) const {
    pixels_to_planes(sums, pitch, to, filters, weights, !accumulate,
                     [&](Square& square, const Corner& at) WINOPOOL_INLINE {
                       if (!accumulate) return;
                       const Square old = load_planes(Planes<const float>{to.data, to.plane_step}, at);
                       unrolled<lanes>([&](Index i) WINOPOOL_INLINE { square[i] += old[i]; });
                     });
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
