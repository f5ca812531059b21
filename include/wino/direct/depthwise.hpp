// Depthwise convolution of one box. It reads a tensor where it lies if it can, padding or not, and stores
// from its registers. Strips are listed once for all the lines that meet the padding alike.
#pragma once

#include "wino/detail/stopwatch.hpp"
#include "wino/direct/depthwise_kernel.hpp"
#include "wino/direct/inputs.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct DepthwiseScratch {
  /// The kinds of strip in one call of the kernel: mostly a line's start, its middle and its end.
  static constexpr Index most_kinds = 8;

  Index result_stride;
  Index kinds;
  TapRun* runs;
  float* results;
  float* pixels;

  DepthwiseScratch(const Job& job, const Box& box, Index channels, Arena& arena)
      : result_stride(round_up(channels, lanes)),
        kinds(std::clamp<Index>(1024 / job.layer.taps(), 1, most_kinds)),
        runs(arena.take<TapRun>(kinds * job.layer.taps())),
        results(arena.take<float>(outputs_in(box) * result_stride)),
        pixels(arena.take<float>(staged_floats(job, box, channels) + lanes)) {}
};

/// What the kernel of one arithmetic reads.
struct DepthwiseOperands {
  BoxInputs inputs;
  Range channels;
  const float* weights;
  Panels panels;
  void (*kernel)(Index taps, Index stride, const DepthwiseLines& lines) = run_depthwise_kernel<F32Lanes>;
  Vec* probe = nullptr;
};

class DepthwiseBox {
 public:
  DepthwiseBox(const Job& job, const Reader& reader, const DepthwiseScratch& scratch, const Box& box,
               Range channels)
      : DepthwiseBox(job, scratch, box,
                     {find_inputs(job, reader, scratch, box, channels), channels,
                      job.weights.direct_matrix(0), job.weights.direct_panels}) {}

  DepthwiseBox(const Job& job, const DepthwiseScratch& scratch, const Box& box,
               const DepthwiseOperands& operands)
      : job_(job),
        scratch_(scratch),
        box_(box),
        operands_(operands),
        along_(line_axis(job.axes)),
        across_((along_ + 2) % max_rank),
        outer_((along_ + 1) % max_rank),
        spacing_(depthwise_spacing(job.axes[along_])),
        tap_numbers_{job.axes[1].kernel * job.axes[2].kernel, job.axes[2].kernel, 1} {
    const Axis& x = job.axes[along_];
    const Index apart = spacing_ * x.stride;
    const Index stride = apart == x.dilation ? 1 : apart == 2 * x.dilation ? 2 : 0;
    taps_ = stride == 0                        ? 1
            : x.kernel % 7 == 0                ? 7
            : x.kernel % 5 == 0                ? 5
            : x.kernel % 3 == 0                ? 3
            : x.kernel % 2 == 0 && stride == 1 ? 2
                                               : 1;
    stride_ = taps_ == 1 ? 1 : stride;
  }

  void compute(const Writer& writer, Stopwatch& stopwatch) const {
    const auto in_place = writer.in_place(box_, operands_.channels);
    compute_into(in_place ? *in_place : in_scratch());
    stopwatch.lap(&PhaseTimes::gemm);
    if (!in_place)
      write_boxes(writer, {&box_, 1}, operands_.channels, scratch_.results, scratch_.result_stride);
    stopwatch.lap(&PhaseTimes::output);
  }

  /// The place for plain sums.
  [[nodiscard]] OutputInPlace in_scratch() const {
    const Index row = box_[3].count * scratch_.result_stride;
    return {nullptr,
            nullptr,
            nullptr,
            {scratch_.results,
             1,
             {box_[1].count * box_[2].count * row, box_[2].count * row, row, scratch_.result_stride}},
            {}};
  }

  void compute_into(const OutputInPlace& place) const {
    for (Position at{}; at[0] < box_[0].count; ++at[0])
      for (at[outer_ + 1] = 0; at[outer_ + 1] < box_[outer_ + 1].count; ++at[outer_ + 1])
        compute_plane(at, place);
  }

 private:
  /// An output's place in the box.
  using Position = Array<Index, 4>;

  /// Lines, and the taps that they read along the other two axes.
  struct Band {
    Position at;
    Index lines;
    Range planes;
    Range rows;
  };

  static Index offset_of(const Position& at, const Array<Index, 4>& step) {
    return at[0] * step[0] + at[1] * step[1] + at[2] * step[2] + at[3] * step[3];
  }

  /// Taps in the padding can be left out only if they add exactly 0.
  static BoxInputs find_inputs(const Job& job, const Reader& reader, const DepthwiseScratch& scratch,
                               const Box& box, Range channels) {
    const Grid<const float>* const tensor = reader.in_place();
    if (tensor != nullptr && (has_masks || channels.size() % lanes == 0) &&
        (job.padding_adds_nothing() || !needs_padding(job.axes, box)))
      return inputs_in_place(job.axes, *tensor, box, channels);
    BoxInputs staged = stage_inputs(job.axes, reader, {&box, 1}, box, channels, scratch.pixels);
    constexpr Index many_taps = 27;  // with fewer, the edges cost more to list than they save
    staged.unpadded = job.padding_adds_nothing() && job.layer.taps() > many_taps;
    return staged;
  }

  /// Of `count` pixels that start `shift` after an output's first tap, those that there are to read.
  [[nodiscard]] Range present(Index axis, Index output, Index shift, Index step, Index count) const {
    const Axis& window = job_.axes[axis];
    if (!operands_.inputs.unpadded) return {0, count};
    return inside(window.start(box_[axis + 1][output]) + shift, step, count, window.input);
  }
  [[nodiscard]] Range present_taps(Index axis, Index output) const {
    return present(axis, output, 0, job_.axes[axis].dilation, job_.axes[axis].kernel);
  }

  /// The outputs from this one on whose windows meet no padding.
  [[nodiscard]] Index clear_outputs(Index axis, Index output) const {
    const Axis& window = job_.axes[axis];
    const Index left = box_[axis + 1].count - output;
    if (!operands_.inputs.unpadded) return left;
    const Index start = window.start(box_[axis + 1][output]);
    return start < 0 ? 0 : inside(start + window.span() - 1, window.stride, left, window.input).end;
  }

  void compute_plane(Position at, const OutputInPlace& place) const {
    const Range planes = present_taps(outer_, at[outer_ + 1]);
    for (Index& line = at[across_ + 1]; line < box_[across_ + 1].count;) {
      const Index lines = std::max<Index>(clear_outputs(across_, line), 1);
      compute_band({at, lines, planes, present_taps(across_, line)}, place);
      line += lines;
    }
  }

  void compute_band(const Band& band, const OutputInPlace& place) const {
    constexpr Index lines_ahead = 2;  // for the prefetch, which slows down tensors that are cached
    const Index axis = along_ + 1;
    const Index reach = depthwise_outputs * spacing_;
    const auto move = [&](Index on, Index count) {
      return DepthwiseLines::Move{count * operands_.inputs.output_step[on], count * place.output.step[on],
                                  count * place.residual.step[on]};
    };
    Array<AlikeStrips, DepthwiseScratch::most_kinds> strips;
    DepthwiseLines lines{
        {operands_.inputs.data,
         0,
         taps_ > 1 ? operands_.inputs.tap_step[along_] : spacing_ * operands_.inputs.output_step[axis],
         {},
         operands_.weights,
         tap_numbers_[along_],
         operands_.panels,
         operands_.channels,
         {place.epilogue, place.bias, place.slopes, place.output.data + offset_of(band.at, place.output.step),
          nullptr, place.residual.data + offset_of(band.at, place.residual.step), nullptr, operands_.probe}},
        {},
        band.lines,
        move(across_ + 1, 1),
        move(axis, reach),
        move(across_ + 1, job_.tensor_bytes() > real(shared_cache_bytes) / 2 ? lines_ahead : 0)};
    Index kinds = 0;
    const auto flush = [&] {
      lines.strips = {strips.begin(), to_size(std::exchange(kinds, 0))};
      operands_.kernel(taps_, stride_, lines);
    };
    for (Index phase = 0; phase < spacing_; ++phase) {
      for (Index first = phase; first < box_[axis].count;) {
        const Index outputs = inside(first, spacing_, depthwise_outputs, box_[axis].count).end;
        AlikeStrips& alike = strips[kinds];
        alike.runs = list_runs(band, first, outputs, scratch_.runs + kinds * job_.layer.taps());
        alike.count = std::max<Index>((clear_outputs(along_, first) + spacing_ - 1) / reach, 1);
        for (Index i = 0; i < depthwise_outputs; ++i) {
          const Index output = first + std::min(i, outputs - 1) * spacing_;
          alike.output_rows[i] = output * place.output.step[axis];
          alike.residual_rows[i] = output * place.residual.step[axis];
        }
        first += alike.count * reach;
        if (++kinds == scratch_.kinds) flush();
      }
    }
    if (kinds > 0) flush();
  }

  /// For the strip that starts at output `first` of a band's first line.
  [[nodiscard]] std::span<const TapRun> list_runs(const Band& band, Index first, Index outputs,
                                                  TapRun* runs) const {
    const Axis& window = job_.axes[along_];
    const Volume& step = operands_.inputs.tap_step;
    const Index origin = operands_.inputs.first + offset_of(band.at, operands_.inputs.output_step) +
                         first * operands_.inputs.output_step[along_ + 1];
    TapRun* end = runs;
    for (Index x = 0; x < window.kernel; x += taps_) {
      const Range pixels =
          present(along_, first, x * window.dilation, taps_ > 1 ? window.dilation : spacing_ * window.stride,
                  (outputs - 1) * stride_ + taps_);
      const std::uint32_t bits = (1U << pixels.end) - (1U << pixels.begin);
      for (Index z = band.planes.begin; z < band.planes.end && bits != 0; ++z)
        for (Index y = band.rows.begin; y < band.rows.end; ++y)
          *end++ = {origin + z * step[outer_] + y * step[across_] + x * step[along_],
                    z * tap_numbers_[outer_] + y * tap_numbers_[across_] + x * tap_numbers_[along_], bits};
    }
    return {runs, end};
  }

  const Job& job_;
  const DepthwiseScratch& scratch_;
  Box box_;
  DepthwiseOperands operands_;
  Index along_;  ///< the axis of a line. The order of the sums depends on it, and so on the map alone.
  Index across_;
  Index outer_;
  Index spacing_;  ///< between a strip's outputs
  Volume tap_numbers_;
  Index taps_;  ///< these two choose the kernel
  Index stride_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
