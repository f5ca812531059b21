// Direct convolution with lanes along the rows. No lane is empty, whatever the number of channels, which
// suits thin and grouped layers. In NCHW nothing is transposed either, which suits depthwise ones.
#pragma once

#include "wino/detail/stopwatch.hpp"
#include "wino/direct/inputs.hpp"
#include "wino/gemm/sources.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Some output channels of one group, over one plane.
struct SheetProduct {
  const float* pixels;
  std::span<const Index> terms;  ///< offsets in the sheets
  const float* weights;
  Index weight_step;  ///< between terms
  Index positions;
  float* results;
  Index result_step;  ///< between channels
};

/// It may overrun the positions by less than two vectors.
template <Index outputs>
void sheet_kernel(const SheetProduct& given) {
  const SheetProduct product = given;  // a copy, which the stores cannot alias
  Index x = 0;
  const auto cover = [&]<Index n>() WINOPOOL_INLINE {
    for (; x + (n - 2) * lanes < product.positions; x += n * lanes) {
      Array<Vec, outputs * n> sums{};
      const float* weights = product.weights;
      for (const Index term : product.terms) {
        const float* const from = as_base(product.pixels + term + x);
        Array<Vec, outputs> w;
        unrolled<outputs>([&](Index j) WINOPOOL_INLINE { w[j] = Vec(weights[j]); });
        unrolled<n>([&](Index i) WINOPOOL_INLINE {
          const Vec value = in_register(load_vec(from + i * lanes));
          unrolled<outputs>(
              [&](Index j) WINOPOOL_INLINE { sums[j * n + i] = xsimd::fma(w[j], value, sums[j * n + i]); });
        });
        weights += product.weight_step;
      }
      unrolled<outputs * n>([&](Index i) WINOPOOL_INLINE {
        store_vec(product.results + i / n * product.result_step + x + i % n * lanes, sums[i]);
      });
    }
  };
  cover.template operator()<sheet_vectors(outputs)>();
  if constexpr (outputs == 1) cover.template operator()<4>();
  cover.template operator()<2>();
}

struct AlongRowsScratch {
  static constexpr Index overrun = 2 * lanes;

  OffsetList terms;
  Index result_step;
  Index result_channels;
  float* results;
  float* widened;
  float* channels_last;  ///< one sheet of each channel, or the results, on their way from or to NHWC
  float* pixels;

  AlongRowsScratch(const Job& job, const Box& box, Index groups, Arena& arena)
      : terms(job.weights.direct_panels.depth, arena),
        result_step(round_up(Sheets(job.axes, box[2].count, box[3].count).floats + overrun, lanes)),
        result_channels(std::max({sheet_outputs, groups, job.layout == nhwc ? 2 * lanes : 0})),
        results(arena.take<float>(result_channels * result_step)),
        widened(arena.take<float>(
            job.weights.precision == Precision::f32 ? 0 : job.weights.direct_panels.size())),
        channels_last(arena.take<float>(
            job.layout == nhwc
                ? spread(round_up(std::max(groups * job.layer.inputs, result_channels), lanes)) * result_step
                : 0)),
        pixels(arena.take<float>(staged_floats(job, box, groups) + overrun)) {}
};

class AlongRows {
 public:
  AlongRows(const Job& job, const Reader& reader, AlongRowsScratch& scratch, const Box& box, Range groups)
      : job_(job),
        reader_(reader),
        scratch_(scratch),
        box_(box),
        groups_(groups),
        sheets_(job.axes, box[2].count, box[3].count),
        sheet_step_(groups.size() * job.layer.inputs * sheets_.floats) {
    list_terms();
  }

  void compute(const Writer& writer, Stopwatch& stopwatch) const {
    for_each_plane(box_, job_.layer.output_channels(groups_, {0, job_.layer.outputs}), [&](Region region) {
      stage(region);
      stopwatch.lap(&PhaseTimes::input);
      Range& pending = region.channels;
      const auto flush = [&] {
        stopwatch.lap(&PhaseTimes::gemm);
        write(writer, region);
        stopwatch.lap(&PhaseTimes::output);
        pending.begin = pending.end;
      };
      pending.end = pending.begin;
      for (Index group = groups_.begin; group < groups_.end; ++group) {
        const float* const matrix = weights_of(group);
        for (Index output = 0; output < job_.layer.outputs; output += sheet_outputs) {
          const Index count = std::min(sheet_outputs, job_.layer.outputs - output);
          if (pending.size() + count > scratch_.result_channels) flush();
          multiply(matrix, group, {output, output + count},
                   scratch_.results + pending.size() * scratch_.result_step);
          pending.end += count;
        }
      }
      flush();
    });
  }

 private:
  void list_terms() const {
    const auto& [y, x, count, floats, positions] = sheets_;
    if (scratch_.terms.holds({1, box_[2].count, box_[3].count, groups_.size()})) return;
    for (Index k = 0; k < job_.axes[0].kernel; ++k)
      for (Index i = 0; i < job_.axes[1].kernel; ++i)
        for (Index j = 0; j < job_.axes[2].kernel; ++j)
          scratch_.terms.append(((k * y.sheets + i % y.period) * x.sheets + j % x.period) * sheet_step_ +
                                    i / y.period * y.shift * x.slots + j / x.period * x.shift,
                                {1, 1, 1, job_.layer.inputs}, {0, 0, 0, floats});
  }

  void stage(const Region& outputs) const {
    const auto& [z, y, x] = job_.axes.items;
    float* to = scratch_.pixels;
    for (Index k = 0; k < z.kernel; ++k)
      for (Index i = 0; i < sheets_.y.sheets; ++i)
        for (Index j = 0; j < sheets_.x.sheets; ++j, to += sheet_step_)
          read({outputs.image,
                job_.layer.input_channels(groups_),
                z.start(outputs.z) + k * z.dilation,
                {y.start(outputs.y.first) + i * y.dilation, sheets_.y.slots, y.stride},
                {x.start(outputs.x.first) + j * x.dilation, sheets_.x.slots, x.stride}},
               to);
  }

  [[nodiscard]] Patch channels_last(Index channels) const {
    return {scratch_.channels_last, sheets_.x.slots * spread(channels), spread(channels)};
  }

  void read(const Region& region, float* to) const {
    const Index channels = region.channels.size();
    if (!transposes(job_, channels))
      return reader_.read(region, {to, sheets_.x.slots, 1, false, sheets_.floats}, {});
    const Patch patch = channels_last(channels);
    reader_.read(region, patch, {});
    pixels_to_planes(patch.data, patch.pixel_stride, Planes<float>{to, sheets_.floats}, channels,
                     sheets_.y.slots * sheets_.x.slots);
  }

  void write(const Writer& writer, const Region& region) const {
    const Index channels = region.channels.size();
    if (!transposes(job_, channels))
      return writer.write(region, {scratch_.results, sheets_.x.slots, 1, false, scratch_.result_step});
    const Patch patch = channels_last(round_up(channels, lanes));
    planes_to_pixels(Planes<const float>{scratch_.results, scratch_.result_step}, patch.data,
                     patch.pixel_stride, channels, sheets_.positions);
    writer.write(region, patch);
  }

  [[nodiscard]] const float* weights_of(Index group) const {
    const Weights& weights = job_.weights;
    if (weights.precision == Precision::f32) return weights.direct_matrix(job_.layer.depthwise() ? 0 : group);
    const Panels& panels = weights.direct_panels;
    for (Index column = 0; column < panels.columns; column += panel_width)
      WidenedFilters(weights, group)
          .fill(column, {0, panels.depth}, scratch_.widened + panels.offset(column));
    return scratch_.widened;
  }

  void multiply(const float* matrix, Index group, Range outputs, float* results) const {
    static constexpr Array<void (*)(const SheetProduct&), sheet_outputs> kernels{
        sheet_kernel<1>, sheet_kernel<2>, sheet_kernel<3>, sheet_kernel<4>};
    const Panels& panels = job_.weights.direct_panels;
    const Index column = job_.layer.depthwise() ? group : outputs.begin;
    const Index panel = column & -panel_width;
    kernels[outputs.size() - 1](
        {scratch_.pixels + (group - groups_.begin) * job_.layer.inputs * sheets_.floats, scratch_.terms.all(),
         matrix + panels.offset(panel) + (column - panel), panels.width(panel), sheets_.positions, results,
         scratch_.result_step});
  }

  const Job& job_;
  const Reader& reader_;
  AlongRowsScratch& scratch_;
  Box box_;
  Range groups_;
  Sheets sheets_;
  Index sheet_step_;  ///< between the sheets of one channel
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
