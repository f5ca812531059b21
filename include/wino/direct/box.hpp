// Direct convolution of one box of outputs: the GEMM kernel, summed over taps.
#pragma once

#include "wino/detail/stopwatch.hpp"
#include "wino/direct/depthwise.hpp"
#include "wino/io/patch.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Room for any box up to a given size, and up to a given number of groups.
struct DirectScratch {
  Index* rows;
  Index* runs;
  Index* output_rows;
  Index* residual_rows;
  float* results;
  float* pixels;
  Index result_stride;

  DirectScratch(const Job& job, const Box& box, Index groups, Arena& arena) {
    const Index outputs = outputs_in(box);
    // The whole packets of a group's last panel may spill past the slice.
    result_stride = round_up(groups * std::min(job.layer.outputs, slice_width), lanes) +
                    (groups > 1 && !job.layer.depthwise() ? lanes : 0);

    rows = arena.take<Index>(outputs);
    output_rows = arena.take<Index>(outputs);
    residual_rows = arena.take<Index>(outputs);
    runs = arena.take<Index>(job.layer.taps());
    const Index spare = job.layer.depthwise() ? depthwise_outputs : 0;  // outputs that a short line overruns
    results = arena.take<float>((outputs + spare) * result_stride);
    pixels = arena.take<float>(staged_floats(job, box, groups) + spare * job.axes[2].kernel * groups + lanes);
  }
};

/// The inputs of some boxes and groups, made ready once and then multiplied by any of their filters.
class DirectBox {
 public:
  /// Several boxes share each pass over the weights. None may be larger than `shape`, whose steps they have.
  DirectBox(const Job& job, const Reader& reader, const DirectScratch& scratch, std::span<const Box> boxes,
            const Box& shape, Range groups)
      : job_(job), scratch_(scratch), boxes_(boxes), box_(shape) {
    const Range channels = job.layer.input_channels(groups);
    const Grid<const float>* const tensor = reader.in_place();
    const bool overruns =
        job.layer.depthwise() && (channels.size() % lanes != 0 || shape[3].count < depthwise_outputs);
    if (tensor != nullptr && is_alone() && !overruns && needs_no_padding()) {
      point_at(*tensor, channels);
    } else {
      stage(reader, channels);
    }
  }

  /// Some outputs of one group, starting on a panel, or all outputs of groups that fit one slice.
  void compute(Range groups, Range outputs, const Writer& writer, Stopwatch& stopwatch,
               const Lookahead& list = {}) const {
    const Index slices = ceil_div(outputs.size(), slice_width);
    bool rows_listed = false;
    for (Index i = 0; i < slices; ++i) {
      const Range slice{outputs.begin + i * slice_width,
                        std::min(outputs.begin + (i + 1) * slice_width, outputs.end)};
      const Range channels = job_.layer.output_channels(groups, slice);
      const std::optional<Destination> destination =
          groups.size() == 1 ? destination_in(writer, channels, rows_listed) : std::nullopt;
      multiply_slice(groups, slice, list.part(slices, i), destination ? &*destination : nullptr);
      stopwatch.lap(&PhaseTimes::gemm);
      if (!destination) write(writer, channels);
      stopwatch.lap(&PhaseTimes::output);
    }
  }

 private:
  [[nodiscard]] bool is_alone() const { return boxes_.size() == 1 && boxes_[0] == box_; }

  /// Where the kernel can store some channels itself, if it can.
  std::optional<Destination> destination_in(const Writer& writer, Range channels, bool& rows_listed) const {
    if (!packets_are_vectors || !is_alone() || job_.layer.depthwise()) return {};
    const auto place = writer.in_place(box_, channels);
    if (!place) return {};
    if (!std::exchange(rows_listed, true)) {
      list_offsets(scratch_.output_rows, 0, counts(box_), place->output.step);
      if (place->residual.data != nullptr)
        list_offsets(scratch_.residual_rows, 0, counts(box_), place->residual.step);
    }
    return Destination{place->epilogue,      place->bias,          place->output.data,
                       scratch_.output_rows, place->residual.data, scratch_.residual_rows};
  }

  void write(const Writer& writer, Range channels) const {
    float* results = scratch_.results;
    for (const Box& box : boxes_) {
      const Index row_stride = box[3].count * scratch_.result_stride;
      for_each_plane(box, channels, [&](const Region& region) {
        writer.write(region, {results, row_stride, scratch_.result_stride});
        results += region.y.count * row_stride;
      });
    }
  }

  static Array<Index, 4> counts(const Box& box) {
    return {box[0].count, box[1].count, box[2].count, box[3].count};
  }

  void multiply_slice(Range groups, Range outputs, std::span<const std::uintptr_t> lookahead,
                      const Destination* destination) const {
    const Layer& layer = job_.layer;
    Product product{left_,   job_.weights.direct, job_.weights.direct_panels,
                    outputs, scratch_.results,    scratch_.result_stride};
    product.terms = terms_;
    product.lookahead = lookahead;
    product.destination = destination;
    if (layer.depthwise()) {
      product.columns = groups;
      return multiply_depthwise(product, along_x_);
    }
    for (Index group = groups.begin; group < groups.end; ++group) {
      product.weights = job_.weights.direct_matrix(group);
      multiply(product);
      product.left.data += layer.inputs;
      product.results += layer.outputs;
      product.lookahead = {};
    }
  }

  [[nodiscard]] bool needs_no_padding() const {
    for (Index i = 0; i < max_rank; ++i) {
      const Axis& axis = job_.axes[i];
      const Steps& outputs = box_[i + 1];
      if (axis.start(outputs.first) < 0 || axis.start(outputs[outputs.count - 1]) + axis.span() > axis.input)
        return false;
    }
    return true;
  }

  void point_at(const Grid<const float>& tensor, Range channels) {
    Array<Index, 4> output_step{tensor.batch_stride};
    Volume tap_step;
    Volume corner;
    for (Index i = 0; i < max_rank; ++i) {
      const Axis& axis = job_.axes[i];
      output_step[i + 1] = box_[i + 1].count > 1 ? box_[i + 1].step * axis.stride * tensor.stride[i] : 0;
      tap_step[i] = axis.kernel > 1 ? axis.dilation * tensor.stride[i] : 0;
      corner[i] = axis.start(box_[i + 1].first);
    }
    index(tensor.at(box_[0].first, channels.begin, corner[0], corner[1], corner[2]), output_step, tap_step);
  }

  void stage(const Reader& reader, Range channels) {
    const auto coverage = [&](const Box& box, Index axis) {
      return Coverage(job_.axes[axis], {box[axis + 1].first, box_[axis + 1].count, box_[axis + 1].step});
    };
    const Index pixel = spread(channels.size());
    float* next = scratch_.pixels;
    for (const Box& box : boxes_) {
      const Coverage z = coverage(box, 0);
      const Coverage y = coverage(box, 1);
      const Coverage x = coverage(box, 2);
      const Index row = x.slots() * pixel;
      const Index plane = y.slots() * row;
      // A read may spill past its last pixel, so patches are filled in the order of their addresses.
      const Index rows_at_once = x.runs == 1 ? y.run.count : 1;
      for (Index image = 0; image < box[0].count; ++image) {
        for (Index k = 0; k < z.slots(); ++k, next += plane) {
          const Patch patch{next, row, pixel};
          for (Index j = 0; j < y.slots(); j += rows_at_once) {
            const Steps rows = y[j / y.run.count].slice({j % y.run.count, j % y.run.count + rows_at_once});
            for (Index i = 0; i < x.runs; ++i)
              reader.read({box[0][image], channels, z[k / z.run.count][k % z.run.count], rows, x[i]},
                          {patch.at(j, i * x.run.count), row, pixel}, {});
          }
        }
      }
      if (&box == &boxes_.back())
        index(scratch_.pixels,
              {z.slots() * plane, z.output_step * plane, y.output_step * row, x.output_step * pixel},
              {z.tap_step * plane, y.tap_step * row, x.tap_step * pixel});
    }
  }

  /// Lists where each output's window starts, and where each tap lies within a window. Steps are in floats.
  void index(const float* data, const Array<Index, 4>& output_step, const Volume& tap_step) {
    const Layer& layer = job_.layer;
    const Volume kernel = layer.kernel();
    along_x_ = {box_[3].count, output_step[3], kernel[2], tap_step[2]};
    // A kernel row whose taps adjoin is one run. Sums restart at the same terms either way, because the bits
    // of the result must not depend on how the outputs were cut into boxes.
    const Index row_terms = kernel[2] * layer.inputs;
    const bool taps_adjoin = !layer.depthwise() && tap_step[2] == layer.inputs && row_terms <= max_terms;
    terms_ = row_terms <= max_terms ? max_terms / row_terms * row_terms : max_terms;
    Index* rows = scratch_.rows;
    for (Index first = 0; const Box& box : boxes_) {
      rows = list_offsets(rows, first, counts(box), output_step);
      first += box[0].count * output_step[0];
    }
    const Index* const runs =
        list_offsets(scratch_.runs, 0, {1, kernel[0], kernel[1], taps_adjoin ? 1 : kernel[2]},
                     {0, tap_step[0], tap_step[1], tap_step[2]});
    left_ = {
        data, {scratch_.rows, rows}, {scratch_.runs, runs}, layer.inputs * (taps_adjoin ? kernel[2] : 1)};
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
  Box box_;
  Rows left_{};
  Neighbours along_x_{};
  Index terms_ = 0;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
