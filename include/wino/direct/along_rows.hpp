// Direct convolution with lanes along the rows. No lane is empty, whatever the number of channels, which
// suits thin and grouped layers. In NCHW nothing is transposed either, which suits depthwise ones.
#pragma once

#include "wino/detail/stopwatch.hpp"
#include "wino/direct/inputs.hpp"
#include "wino/direct/sheet_kernel.hpp"
#include "wino/gemm/sources.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct AlongRowsScratch {
  OffsetList terms;
  Index result_step;
  Index result_channels;
  float* results;
  float* widened;
  float* channels_last;  ///< one sheet of each channel, or the results, on their way from or to NHWC
  float* pixels;

  AlongRowsScratch(const Job& job, const Box& box, Index groups, Arena& arena)
      : terms(job.weights.direct_panels.depth, arena),
        result_step(round_up(Sheets(job.axes, box[2].count, box[3].count).floats + least_positions, lanes)),
        result_channels(std::max({sheet_outputs, groups, job.layout == nhwc ? 2 * lanes : 0})),
        results(arena.take<float>(result_channels * result_step)),
        widened(arena.take<float>(
            job.weights.precision == Precision::f32 ? 0 : job.weights.direct_panels.size())),
        channels_last(arena.take<float>(
            job.layout == nhwc
                ? spread(round_up(std::max(groups * job.layer.inputs, result_channels), lanes)) * result_step
                : 0)),
        pixels(arena.take<float>(staged_floats(job, box, groups) + least_positions)) {}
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
    for_each_plane(box_, job_.layer.output_channels(groups_, {0, job_.layer.outputs}),
                   [&](const Region& region) {
                     stage(region);
                     stopwatch.lap(&PhaseTimes::input);
                     const auto place = writer.in_planes(region);
                     if (!place || !store_from_registers(*place))
                       store_through_scratch(writer, region, stopwatch);
                     stopwatch.lap(&PhaseTimes::gemm);
                   });
  }

 private:
  /// Calls `function(count, product)` for each register tile's output channels, in order.
  template <class Function>
  void for_each_product(const Function& function) const {
    const Panels& panels = job_.weights.direct_panels;
    for (Index group = groups_.begin; group < groups_.end; ++group) {
      const float* const matrix = weights_of(group);
      for (Index output = 0; output < job_.layer.outputs; output += sheet_outputs) {
        const Index column = job_.layer.depthwise() ? group : output;
        const Index panel = column & -panel_width;
        function(
            std::min(sheet_outputs, job_.layer.outputs - output),
            SheetProduct{scratch_.pixels + (group - groups_.begin) * job_.layer.inputs * sheets_.floats,
                         scratch_.terms.all(), matrix + panels.offset(panel) + (column - panel),
                         panels.width(panel), sheets_.positions, scratch_.results, scratch_.result_step});
      }
    }
  }

  /// Returns whether it did: a row at a time pays only if rows are long.
  [[nodiscard]] bool store_from_registers(const OutputInPlace& place) const {
    const Index columns = box_[3].count;
    const bool flat = box_[2].count == 1 || (sheets_.x.slots == columns && place.output.rows_adjoin(columns));
    const Index positions = flat ? sheets_.positions : columns;
    if (positions < 3 * least_positions) return false;
    Index channel = 0;
    for_each_product([&](Index count, SheetProduct product) {
      product.positions = positions;
      product.result_step = place.output.channel_step;
      product.bias = place.bias + channel;
      product.clamp = &place.epilogue->activate;
      for (Index y = 0; y < (flat ? 1 : box_[2].count); ++y, product.pixels += sheets_.x.slots) {
        product.results =
            place.output.data + (channel * place.output.channel_step + y * place.output.step[2]);
        run_sheet_kernel(count, product);
      }
      channel += count;
    });
    return true;
  }

  void store_through_scratch(const Writer& writer, Region region, Stopwatch& stopwatch) const {
    Range& pending = region.channels;
    const auto flush = [&] {
      stopwatch.lap(&PhaseTimes::gemm);
      write(writer, region);
      stopwatch.lap(&PhaseTimes::output);
      pending.begin = pending.end;
    };
    pending.end = pending.begin;
    for_each_product([&](Index count, SheetProduct product) {
      if (pending.size() + count > scratch_.result_channels) flush();
      product.results += pending.size() * scratch_.result_step;
      run_sheet_kernel(count, product);
      pending.end += count;
    });
    flush();
  }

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

  const Job& job_;
  const Reader& reader_;
  AlongRowsScratch& scratch_;
  Box box_;
  Range groups_;
  Sheets sheets_;
  Index sheet_step_;  ///< between the sheets of one channel
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
