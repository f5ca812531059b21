// Depthwise convolution of one box in f16 arithmetic. Two channels make a word, and the kernel takes words
// for its channels.
#pragma once

#include "wino/direct/depthwise.hpp"
#include "wino/gemm/sources.hpp"
#include "wino/io/f16_lanes.hpp"
#include "wino/io/mending.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct NarrowDepthwiseScratch : DepthwiseScratch {
  float* sums;

  NarrowDepthwiseScratch(const Job& job, const Box& box, Index channels, Arena& arena)
      : DepthwiseScratch(job, box, channels, arena),
        sums(arena.take<float>(outputs_in(box) * result_stride)) {}
};

template <class Lanes>
class NarrowDepthwiseBox {
 public:
  NarrowDepthwiseBox(const Job& job, const Reader& reader, const NarrowDepthwiseScratch& scratch,
                     const Box& box, Range channels)
      : job_(job), reader_(reader), scratch_(scratch), box_(box), channels_(channels) {}

  void compute(const Writer& writer, Stopwatch& stopwatch) const {
    const auto wide = [&](const Writer& to) {
      DepthwiseBox(job_, reader_, scratch_, box_, channels_).compute(to, stopwatch);
    };
    const auto tensor = reader_.in_pairs();
    if (!tensor) return wide(writer);
    if (stopwatch.counts()) stopwatch.count(&PhaseTimes::narrow_boxes, 1);
    const Range pairs{channels_.begin / 2, channels_.end / 2};
    const Panels panels = job_.weights.pair_panels();
    const NarrowWeights& weights = job_.weights.narrow;
    Vec probe(0);
    const DepthwiseBox narrow(job_, scratch_, box_,
                              {inputs_in_place(job_.axes, *tensor, box_, pairs), pairs, weights.filter_pairs,
                               panels, run_depthwise_kernel<Lanes>, &probe});
    if (const auto place = place_in_pairs(writer, weights, box_, channels_)) {
      narrow.compute_into(*place);
      stopwatch.lap(&PhaseTimes::gemm);
      if (found_nothing(probe)) return;
    }
    narrow.compute_into(narrow.in_scratch());
    const BoxSums sums{box_, channels_, scratch_.sums, scratch_.result_stride};
    for (Index row = 0; row < outputs_in(box_); ++row)
      for_each_vector(channels_.size(), [&](Index c, Index count) WINOPOOL_INLINE {
        store_vec(sums.data + row * sums.stride + c,
                  load_vec(reinterpret_cast<const f16*>(scratch_.results + row * sums.stride) + c, count));
      });
    if (!scale_rows(sums.data, outputs_in(box_), sums.stride, channels_.size(),
                    weights.scales + channels_.begin))
      return wide(MendingWriter(writer, sums));
    stopwatch.lap(&PhaseTimes::gemm);
    write_boxes(writer, {&box_, 1}, channels_, sums.data, sums.stride);
    stopwatch.lap(&PhaseTimes::output);
  }

 private:
  const Job& job_;
  const Reader& reader_;
  const NarrowDepthwiseScratch& scratch_;
  Box box_;
  Range channels_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
