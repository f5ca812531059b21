// Convolution of one box of a layer with one channel on each side. Lanes run along the rows.
#pragma once

#include "wino/detail/stopwatch.hpp"
#include "wino/direct/inputs.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct OneChannelScratch {
  Index* taps;
  float* results;
  float* pixels;

  OneChannelScratch(const Job& job, const Box& box, Index /*groups*/, Arena& arena)
      : taps(arena.take<Index>(job.layer.taps())),
        results(arena.take<float>(outputs_in(box) + lanes)),
        pixels(arena.take<float>(staged_floats(job, box, 1) + lanes)) {}
};

class OneChannelBox {
 public:
  OneChannelBox(const Job& job, const Reader& reader, const OneChannelScratch& scratch, const Box& box,
                Range channel)
      : job_(job),
        scratch_(scratch),
        box_(box),
        inputs_(stage_inputs(job.axes, reader, {&box, 1}, box, channel, scratch.pixels)) {
    Index* tap = scratch.taps;
    for (Index z = 0; z < job.axes[0].kernel; ++z)
      for (Index y = 0; y < job.axes[1].kernel; ++y)
        for (Index x = 0; x < job.axes[2].kernel; ++x)
          *tap++ = z * inputs_.tap_step[0] + y * inputs_.tap_step[1] + x * inputs_.tap_step[2];
  }

  void compute(const Writer& writer, Stopwatch& stopwatch) const {
    const Array<Index, 4>& step = inputs_.output_step;
    float* results = scratch_.results;
    for (Index image = 0; image < box_[0].count; ++image)
      for (Index z = 0; z < box_[1].count; ++z)
        for (Index y = 0; y < box_[2].count; ++y, results += box_[3].count)
          compute_row(inputs_.data + (image * step[0] + z * step[1] + y * step[2]), results);
    stopwatch.lap(&PhaseTimes::gemm);
    write_boxes(writer, {&box_, 1}, {0, 1}, scratch_.results, 1);
    stopwatch.lap(&PhaseTimes::output);
  }

 private:
  /// Its last vector may overrun the row on both sides.
  void compute_row(const float* pixels, float* results) const {
    const std::span<const Index> taps(scratch_.taps, to_size(job_.layer.taps()));
    const float* const weights = job_.weights.dots;
    const Index outputs = box_[3].count;
    Index x = 0;
    const auto sum = [&]<Index n>() WINOPOOL_INLINE {
      for (; x + (n - 1) * lanes < outputs; x += n * lanes) {
        Array<Vec, n> sums{};
        for (const float* weight = weights; const Index tap : taps) {
          const Vec w(*weight++);
          const float* const from = as_base(pixels + tap + x);
          unrolled<n>([&](Index i)
                          WINOPOOL_INLINE { sums[i] = xsimd::fma(w, load_vec(from + i * lanes), sums[i]); });
        }
        unrolled<n>([&](Index i) WINOPOOL_INLINE { store_vec(results + x + i * lanes, sums[i]); });
      }
    };
    sum.template operator()<8>();
    sum.template operator()<3>();
    sum.template operator()<1>();
  }

  const Job& job_;
  const OneChannelScratch& scratch_;
  Box box_;
  BoxInputs inputs_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
