// Direct convolution of boxes of outputs: the GEMM, summed over taps.
#pragma once

#include "wino/detail/stopwatch.hpp"
#include "wino/direct/inputs.hpp"
#include "wino/gemm/dots.hpp"
#include "wino/gemm/skipping.hpp"
#include "wino/gemm/sources.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The kernel takes runs of fewer terms than this more quickly as single terms.
inline constexpr Index short_run = 12;

/// What the boxes of a call share: room for any up to a given size, and up to a given number of groups.
struct DirectScratch {
  Taps taps;
  Array<bool, max_rank> crops;  ///< whether each box narrows those to its own
  OffsetList rows;
  OffsetList runs;
  OffsetList output_rows;
  OffsetList residual_rows;
  float* results;
  float* paused;
  float* widened;
  float* pixels;

  DirectScratch(const Job& job, const Box& box, Index groups, Arena& arena)
      : taps(job.live_taps()),
        crops{job.share_of_own_boxes(0) < 1, job.share_of_own_boxes(1) < 1, false},
        rows(outputs_in(box), arena),
        runs(job.layer.taps() * std::min(job.layer.inputs, short_run), arena),
        output_rows(outputs_in(box), arena),
        residual_rows(outputs_in(box), arena),
        results(arena.take<float>(
            (outputs_in(box) + 1) *
            result_stride(groups, std::min(job.layer.outputs, std::max(slice_width, skipping_width))))),
        paused(arena.take<float>((outputs_in(box) + 1) * skipping_width)),
        widened(arena.take<float>(job.weights.precision == Precision::f32 ? 0 : source_room)),
        pixels(arena.take<float>(staged_floats(job, box, groups) + lanes)) {}

  /// The whole packets of a group's last panel may spill past its outputs.
  static Index result_stride(Index groups, Index outputs) {
    return round_up(groups * outputs, lanes) + (groups > 1 ? lanes : 0);
  }
};

/// The inputs of some boxes and groups, made ready once and then multiplied by any of their filters.
class DirectBox {
 public:
  /// Several boxes, of one image each, share each pass over the weights. None may be larger than `shape`,
  /// whose steps they have.
  DirectBox(const Job& job, const Reader& reader, DirectScratch& scratch, std::span<const Box> boxes,
            const Box& shape, Range groups)
      : job_(job),
        scratch_(scratch),
        boxes_(boxes),
        groups_(groups),
        alone_(boxes.size() == 1 && boxes[0] == shape) {
    const Range channels = job.layer.input_channels(groups);
    const Grid<const float>* const tensor = reader.in_place();
    for (Index i = 0; i < max_rank; ++i) {
      if (!scratch.crops[i]) continue;
      taps_[i] = job.live_taps(i, shape[i + 1]);
      all_taps_ = false;  // even if it has them, so that all boxes restart their sums alike
    }
    const Axes axes = job.axes_of(taps_);
    list_windows(axes, tensor != nullptr && alone_ && !needs_padding(axes, shape)
                           ? inputs_in_place(axes, *tensor, shape, channels)
                           : stage_inputs(axes, reader, boxes, shape, channels, scratch.pixels));
  }
  DirectBox(const Job& job, const Reader& reader, DirectScratch& scratch, const Box& box, Range groups)
      : DirectBox(job, reader, scratch, {&box, 1}, box, groups) {}

  /// Some outputs of one group, starting on a panel, or all outputs of groups that fit one slice.
  void compute(Range outputs, const Writer& writer, Stopwatch& stopwatch, const Lookahead& list = {}) const {
    if (job_.weights.dots != nullptr) {
      multiply_by_dots(left_, job_.weights.dots, outputs.size(), scratch_.results);
      stopwatch.lap(&PhaseTimes::gemm);
      write_boxes(writer, boxes_, outputs, scratch_.results, outputs.size());
      return stopwatch.lap(&PhaseTimes::output);
    }
    const bool skips =
        groups_.size() == 1 && all_taps_ && job_.weights.finite && worth_skipping(left_, outputs.size());
    if (stopwatch.counts() && outputs.begin == 0)
      stopwatch.count(skips ? &PhaseTimes::sparse_boxes : &PhaseTimes::dense_boxes, 1);
    const Index width = skips ? skipping_width : slice_width;
    const Index slices = ceil_div(outputs.size(), width);
    for (Index i = 0; i < slices; ++i) {
      const Range slice{outputs.begin + i * width, std::min(outputs.begin + (i + 1) * width, outputs.end)};
      const Range channels = job_.layer.output_channels(groups_, slice);
      const std::optional<Destination> destination = destination_in(writer, channels);
      Product product{left_, nullptr,          job_.weights.direct_panels,
                      slice, scratch_.results, DirectScratch::result_stride(groups_.size(), slice.size()),
                      terms_};
      product.lookahead = list.part(slices, i);
      product.destination = destination ? &*destination : nullptr;
      if (i + 1 == slices && job_.layer.groups == 1)
        product.next_weights = WidenedFilters(job_.weights, 0).place(outputs.begin, 0);
      multiply_groups(product, skips);
      stopwatch.lap(&PhaseTimes::gemm);
      if (!destination) write_boxes(writer, boxes_, channels, scratch_.results, product.result_stride);
      stopwatch.lap(&PhaseTimes::output);
    }
  }

 private:
  /// Where the kernel can store some channels itself, if it can.
  std::optional<Destination> destination_in(const Writer& writer, Range channels) const {
    const auto place = packets_are_vectors && alone_ && groups_.size() == 1
                           ? writer.in_place(boxes_[0], channels)
                           : std::nullopt;
    if (!place) return {};
    const Array<Index, 4> counts = counts_of(boxes_[0]);
    return Destination{place->epilogue,
                       place->bias,
                       place->slopes,
                       place->output.data,
                       scratch_.output_rows.list(counts, place->output.step).data(),
                       place->residual.data,
                       place->residual.data != nullptr
                           ? scratch_.residual_rows.list(counts, place->residual.step).data()
                           : nullptr};
  }

  void multiply_groups(Product product, bool skips) const {
    for (Index group = groups_.begin; group < groups_.end; ++group) {
      const WidenedFilters widened(job_.weights, group);
      if (job_.weights.precision == Precision::f32) {
        product.weights = job_.weights.direct_matrix(group);
      } else {
        product.source = &widened;
        product.room = scratch_.widened;
      }
      if (skips) return multiply_skipping(product, scratch_.paused);
      all_taps_ ? multiply(product) : multiply_live_taps(product);
      product.left.data += job_.layer.inputs;
      product.results += job_.layer.outputs;
      product.lookahead = {};
    }
  }

  /// A product for each kernel row, since the live taps of two rows lie apart in the weights.
  [[gnu::noinline]] void multiply_live_taps(Product product) const {
    const Range planes = taps_[0];
    const Range rows = taps_[1];
    const std::size_t runs = left_.runs.size() / to_size(planes.size() * rows.size());
    const Destination* const destination = product.destination;
    std::span<const Index> rest = left_.runs;
    for (Index z = planes.begin; z < planes.end; ++z) {
      for (Index y = rows.begin; y < rows.end; ++y) {
        product.left.runs = std::exchange(rest, rest.subspan(runs)).first(runs);
        product.first_row =
            ((z * job_.axes[1].kernel + y) * job_.axes[2].kernel + taps_[2].begin) * job_.layer.inputs;
        product.destination = rest.empty() ? destination : nullptr;
        multiply(product);
        product.accumulate = true;
        product.lookahead = {};
      }
    }
  }

  /// Lists where each output's window starts, and where each tap lies within a window.
  void list_windows(const Axes& axes, const BoxInputs& inputs) {
    const Layer& layer = job_.layer;
    const Volume kernel{axes[0].kernel, axes[1].kernel, axes[2].kernel};
    all_taps_ &= kernel[0] * kernel[1] * kernel[2] == layer.taps();
    // A kernel row whose taps adjoin is one run. Sums restart at the same terms either way, because the bits
    // of the result must not depend on how the outputs were cut into boxes.
    const Index row_terms = kernel[2] * layer.inputs;
    const bool taps_adjoin = inputs.tap_step[2] == layer.inputs && row_terms <= max_terms &&
                             (job_.weights.dots == nullptr || layer.inputs % lanes == 0);
    terms_ = row_terms <= max_terms ? max_terms / row_terms * row_terms : max_terms;
    if (boxes_.size() > 1) scratch_.rows.clear();
    for (Index i = 0; boxes_.size() > 1 && i < std::ssize(boxes_); ++i)
      scratch_.rows.append(i * inputs.output_step[0], counts_of(boxes_[to_size(i)]), inputs.output_step);
    const Index run = layer.inputs * (taps_adjoin ? kernel[2] : 1);
    const bool singly = run < short_run && job_.weights.dots == nullptr;
    left_ = {inputs.data + inputs.first,
             boxes_.size() > 1 ? scratch_.rows.all()
                               : scratch_.rows.list(counts_of(boxes_[0]), inputs.output_step),
             scratch_.runs.list({kernel[0], kernel[1], taps_adjoin ? 1 : kernel[2], singly ? run : 1},
                                {inputs.tap_step[0], inputs.tap_step[1], inputs.tap_step[2], 1}),
             singly ? 1 : run};
  }

  const Job& job_;
  DirectScratch& scratch_;
  std::span<const Box> boxes_;
  Range groups_;
  bool alone_;
  Taps taps_ = scratch_.taps;
  bool all_taps_ = true;
  Rows left_{};
  Index terms_ = 0;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
