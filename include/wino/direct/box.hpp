// Direct convolution of boxes of outputs: the GEMM, summed over taps.
#pragma once

#include "wino/detail/stopwatch.hpp"
#include "wino/direct/inputs.hpp"
#include "wino/gemm/skipping.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Room for any box up to a given size, and up to a given number of groups.
struct DirectScratch {
  Index* rows;
  Index* runs;
  Index* output_rows;
  Index* residual_rows;
  float* results;
  float* paused;
  float* pixels;

  DirectScratch(const Job& job, const Box& box, Index groups, Arena& arena) {
    const Index outputs = outputs_in(box) + 1;  // the skipping kernel may take the last row twice
    rows = arena.take<Index>(outputs);
    runs = arena.take<Index>(job.layer.taps());
    output_rows = arena.take<Index>(outputs);
    residual_rows = arena.take<Index>(outputs);
    results = arena.take<float>(
        outputs * result_stride(groups, std::min(job.layer.outputs, std::max(slice_width, skipping_width))));
    paused = arena.take<float>(outputs * skipping_width);
    pixels = arena.take<float>(staged_floats(job, box, groups) + lanes);
  }

  /// The whole packets of a group's last panel may spill past its outputs.
  static Index result_stride(Index groups, Index outputs) {
    return round_up(groups * outputs, lanes) + (groups > 1 ? lanes : 0);
  }
};

/// The inputs of some boxes and groups, made ready once and then multiplied by any of their filters.
class DirectBox {
 public:
  /// Several boxes share each pass over the weights. None may be larger than `shape`, whose steps they have.
  DirectBox(const Job& job, const Reader& reader, const DirectScratch& scratch, std::span<const Box> boxes,
            const Box& shape, Range groups)
      : job_(job),
        scratch_(scratch),
        boxes_(boxes),
        groups_(groups),
        alone_(boxes.size() == 1 && boxes[0] == shape) {
    const Range channels = job.layer.input_channels(groups);
    const Grid<const float>* const tensor = reader.in_place();
    list_windows(tensor != nullptr && alone_ && !needs_padding(job.axes, shape)
                     ? inputs_in_place(job.axes, *tensor, shape, channels)
                     : stage_inputs(job.axes, reader, boxes, shape, channels, scratch.pixels));
  }
  DirectBox(const Job& job, const Reader& reader, const DirectScratch& scratch, const Box& box, Range groups)
      : DirectBox(job, reader, scratch, {&box, 1}, box, groups) {}

  /// Some outputs of one group, starting on a panel, or all outputs of groups that fit one slice.
  void compute(Range outputs, const Writer& writer, Stopwatch& stopwatch, const Lookahead& list = {}) const {
    const bool skips = groups_.size() == 1 && job_.weights.finite && worth_skipping(left_, outputs.size());
    if (stopwatch.counts() && outputs.begin == 0)
      stopwatch.count(skips ? &PhaseTimes::sparse_boxes : &PhaseTimes::dense_boxes, 1);
    const Index width = skips ? skipping_width : slice_width;
    const Index slices = ceil_div(outputs.size(), width);
    bool rows_listed = false;
    for (Index i = 0; i < slices; ++i) {
      const Range slice{outputs.begin + i * width, std::min(outputs.begin + (i + 1) * width, outputs.end)};
      const Range channels = job_.layer.output_channels(groups_, slice);
      const std::optional<Destination> destination = destination_in(writer, channels, rows_listed);
      Product product{left_, nullptr,          job_.weights.direct_panels,
                      slice, scratch_.results, DirectScratch::result_stride(groups_.size(), slice.size()),
                      terms_};
      product.lookahead = list.part(slices, i);
      product.destination = destination ? &*destination : nullptr;
      if (i + 1 == slices && job_.layer.groups == 1)
        product.next_weights = job_.weights.direct + product.panels.offset(outputs.begin);
      multiply_groups(product, skips);
      stopwatch.lap(&PhaseTimes::gemm);
      if (!destination) write_boxes(writer, boxes_, channels, scratch_.results, product.result_stride);
      stopwatch.lap(&PhaseTimes::output);
    }
  }

 private:
  /// Where the kernel can store some channels itself, if it can.
  std::optional<Destination> destination_in(const Writer& writer, Range channels, bool& rows_listed) const {
    const auto place = packets_are_vectors && alone_ && groups_.size() == 1
                           ? writer.in_place(boxes_[0], channels)
                           : std::nullopt;
    if (!place) return {};
    if (!std::exchange(rows_listed, true)) {
      const auto list_rows = [&](Index* rows, const Array<Index, 4>& step) {
        Index* const end = list_offsets(rows, 0, counts_of(boxes_[0]), step);
        *end = end[-1];
      };
      list_rows(scratch_.output_rows, place->output.step);
      if (place->residual.data != nullptr) list_rows(scratch_.residual_rows, place->residual.step);
    }
    return Destination{place->epilogue,      place->bias,          place->output.data,
                       scratch_.output_rows, place->residual.data, scratch_.residual_rows};
  }

  void multiply_groups(Product product, bool skips) const {
    for (Index group = groups_.begin; group < groups_.end; ++group) {
      product.weights = job_.weights.direct_matrix(group);
      if (skips) return multiply_skipping(product, scratch_.paused);
      multiply(product);
      product.left.data += job_.layer.inputs;
      product.results += job_.layer.outputs;
      product.lookahead = {};
    }
  }

  /// Lists where each output's window starts, and where each tap lies within a window.
  void list_windows(const BoxInputs& inputs) {
    const Layer& layer = job_.layer;
    const Volume kernel = layer.kernel();
    // A kernel row whose taps adjoin is one run. Sums restart at the same terms either way, because the bits
    // of the result must not depend on how the outputs were cut into boxes.
    const Index row_terms = kernel[2] * layer.inputs;
    const bool taps_adjoin = inputs.tap_step[2] == layer.inputs && row_terms <= max_terms;
    terms_ = row_terms <= max_terms ? max_terms / row_terms * row_terms : max_terms;
    Index* rows = scratch_.rows;
    for (Index first = inputs.first; const Box& box : boxes_) {
      rows = list_offsets(rows, first, counts_of(box), inputs.output_step);
      first += box[0].count * inputs.output_step[0];
    }
    const Index* const runs =
        list_offsets(scratch_.runs, 0, {1, kernel[0], kernel[1], taps_adjoin ? 1 : kernel[2]},
                     {0, inputs.tap_step[0], inputs.tap_step[1], inputs.tap_step[2]});
    left_ = {inputs.data,
             {scratch_.rows, rows},
             {scratch_.runs, runs},
             layer.inputs * (taps_adjoin ? kernel[2] : 1)};
  }

  /// Returns the end of the list.
  static Index* list_offsets(Index* next, Index first, const Array<Index, 4> count,
                             const Array<Index, 4> step) {
    for (Index a = 0; a < count[0]; ++a)
      for (Index b = 0; b < count[1]; ++b)
        for (Index c = 0; c < count[2]; ++c)
          for (Index d = 0; d < count[3]; ++d)
            *next++ = first + a * step[0] + b * step[1] + c * step[2] + d * step[3];
    return next;
  }

  const Job& job_;
  const DirectScratch& scratch_;
  std::span<const Box> boxes_;
  Range groups_;
  bool alone_;
  Rows left_{};
  Index terms_ = 0;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
