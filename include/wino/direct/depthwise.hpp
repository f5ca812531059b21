// Depthwise convolution of one box. Each channel has its own filter, so lanes run across channels on both
// sides. It reads a tensor where it lies if it can, padding or not, and stores from its registers.
#pragma once

#include "wino/detail/stopwatch.hpp"
#include "wino/direct/inputs.hpp"
#include "wino/gemm/kernel.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Some neighbouring taps of a kernel row, and the pixels that they meet along a strip of outputs.
struct TapRun {
  Index pixel;  ///< the offset of the first
  Index tap;
  std::uint32_t present;  ///< a bit for each pixel that is not padding
};

/// Up to `depthwise_outputs` neighbouring outputs, for a range of channels. Steps are in floats.
struct DepthwiseStrip {
  const float* inputs;
  Index pixel_step;
  std::span<const TapRun> runs;
  const float* weights;
  Panels panels;
  Range channels;
  Destination destination;  ///< without an epilogue for plain sums
};

/// The vectors of channels that share each address and each test for padding, where registers allow.
inline constexpr Index depthwise_vectors = std::min<Index>(isa.depthwise_vectors, panel_width / lanes);

/// For `width` vectors of one panel, from channel `c` of the strip, and outputs that lie `stride` pixels
/// apart. Each pixel is loaded once for all the windows that hold it.
template <Index taps, Index stride, Index width>
[[gnu::always_inline]] inline void depthwise_channels(const DepthwiseStrip& strip, Index c) {
  const auto& [inputs, pixel_step, runs, all_weights, panels, channels, destination] = strip;
  const Index panel = (channels.begin + c) & -panel_width;
  const Index weight_step = panels.width(panel);
  const float* const weights = all_weights + panels.offset(panel) + (channels.begin + c - panel);
  const Index count = has_masks && width == 1 ? std::min(lanes, channels.size() - c) : lanes;
  Array<Vec, depthwise_outputs * width> sums;
  unrolled<depthwise_outputs * width>([&](Index i) WINOPOOL_INLINE { sums[i] = Vec(0); });
  for (const TapRun& run : runs) {
    const std::uint32_t present = run.present;
    Array<Vec, taps * width> w;
    const float* of_tap = weights + run.tap * weight_step;
    unrolled<taps>([&](Index i) WINOPOOL_INLINE {
      of_tap = as_base(i == 0 ? of_tap : of_tap + weight_step);
      unrolled<width>([&](Index j) WINOPOOL_INLINE { w[i * width + j] = load_vec(of_tap + j * lanes); });
    });
    Index pixel = run.pixel + c;
    WINOPOOL_UNROLL
    for (Index x = 0; x < (depthwise_outputs - 1) * stride + taps; ++x, pixel += pixel_step) {
      if ((present >> x & 1) == 0) [[unlikely]]
        continue;
      const float* const values = as_base(inputs + pixel);
      unrolled<width>([&](Index j) WINOPOOL_INLINE {
        const Vec value = in_register(load_vec(values + j * lanes, count));
        unrolled<depthwise_outputs>([&](Index i) WINOPOOL_INLINE {
          if (const Index tap = x - i * stride; tap >= 0 && tap < taps)
            sums[i * width + j] = xsimd::fma(w[tap * width + j], value, sums[i * width + j]);
        });
      });
    }
  }
  if (destination.epilogue != nullptr)
    return destination.template store<depthwise_outputs, width>(sums, 0, c, count);
  WINOPOOL_UNROLL
  for (Index i = depthwise_outputs - 1; i >= 0; --i) {
    float* const to = as_base(destination.output + destination.output_rows[i] + c);
    unrolled<width>([&](Index j) WINOPOOL_INLINE { store_vec(to + j * lanes, sums[i * width + j]); });
  }
}

template <Index taps, Index stride>
void depthwise_kernel(const DepthwiseStrip& given) {
  const DepthwiseStrip strip = given;  // a copy, which the stores cannot alias
  constexpr Index step = depthwise_vectors * lanes;
  Index c = 0;
  if constexpr (depthwise_vectors > 1)
    for (; c + step <= strip.channels.size(); c += step)
      depthwise_channels<taps, stride, depthwise_vectors>(strip, c);
  for (; c < strip.channels.size(); c += lanes) depthwise_channels<taps, stride, 1>(strip, c);
}

struct DepthwiseScratch {
  Index result_stride;
  TapRun* runs;
  float* results;
  float* pixels;

  DepthwiseScratch(const Job& job, const Box& box, Index channels, Arena& arena)
      : result_stride(round_up(channels, lanes)),
        runs(arena.take<TapRun>(job.layer.taps())),
        results(arena.take<float>(outputs_in(box) * result_stride)),
        pixels(arena.take<float>(staged_floats(job, box, channels) + lanes)) {}
};

class DepthwiseBox {
 public:
  DepthwiseBox(const Job& job, const Reader& reader, const DepthwiseScratch& scratch, const Box& box,
               Range channels)
      : job_(job), scratch_(scratch), box_(box), channels_(channels), inputs_(find_inputs(reader)) {
    const Axis& x = job.axes[2];
    // At stride 1, every dilation-th output shares its pixels. The order of the sums depends on the layer
    // alone.
    spacing_ = x.stride == 1 && x.kernel > 1 && x.dilation <= most_depthwise_spacing ? x.dilation : 1;
    const Index apart = spacing_ * x.stride;
    const Index stride = apart == x.dilation ? 1 : apart == 2 * x.dilation ? 2 : 0;
    taps_ = stride == 0 ? 1 : x.kernel % 7 == 0 ? 7 : x.kernel % 5 == 0 ? 5 : x.kernel % 3 == 0 ? 3 : 1;
    stride_ = taps_ == 1 ? 1 : stride;
  }

  void compute(const Writer& writer, Stopwatch& stopwatch) const {
    const Index row = box_[3].count * scratch_.result_stride;
    OutputInPlace place{
        nullptr,
        nullptr,
        nullptr,
        {scratch_.results,
         1,
         {box_[1].count * box_[2].count * row, box_[2].count * row, row, scratch_.result_stride}},
        {}};
    if (const auto in_place = writer.in_place(box_, channels_)) place = *in_place;
    for (Index image = 0; image < box_[0].count; ++image)
      for (Index z = 0; z < box_[1].count; ++z)
        for (Index y = 0; y < box_[2].count; ++y) compute_line({image, z, y, 0}, place);
    stopwatch.lap(&PhaseTimes::gemm);
    if (place.epilogue == nullptr)
      write_boxes(writer, {&box_, 1}, channels_, scratch_.results, scratch_.result_stride);
    stopwatch.lap(&PhaseTimes::output);
  }

 private:
  /// An output's place in the box.
  using Position = Array<Index, 4>;

  static Index offset_of(const Position& at, const Array<Index, 4>& step) {
    return at[0] * step[0] + at[1] * step[1] + at[2] * step[2] + at[3] * step[3];
  }

  /// Taps in the padding can be left out only if they add exactly 0.
  [[nodiscard]] BoxInputs find_inputs(const Reader& reader) const {
    const Grid<const float>* const tensor = reader.in_place();
    const bool may_skip = job_.weights.finite && job_.layer.padding_mode == PaddingMode::zeros;
    if (tensor != nullptr && (has_masks || channels_.size() % lanes == 0) &&
        (may_skip || !needs_padding(job_.axes, box_)))
      return inputs_in_place(job_.axes, *tensor, box_, channels_);
    return stage_inputs(job_.axes, reader, {&box_, 1}, box_, channels_, scratch_.pixels);
  }

  /// Of `count` pixels that start `shift` after an output's first tap, those that there are to read.
  [[nodiscard]] Range present(Index axis, const Position& at, Index shift, Index step, Index count) const {
    const Axis& along = job_.axes[axis];
    if (!inputs_.unpadded) return {0, count};
    return inside(along.start(box_[axis + 1][at[axis + 1]]) + shift, step, count, along.input);
  }

  void compute_line(Position at, const OutputInPlace& place) const {
    const auto& [depth, height, width] = job_.axes.items;
    const Range planes = present(0, at, 0, depth.dilation, depth.kernel);
    const Range rows = present(1, at, 0, height.dilation, height.kernel);
    Array<Index, depthwise_outputs> output_rows;
    Array<Index, depthwise_outputs> residual_rows;
    DepthwiseStrip strip{inputs_.data,
                         taps_ > 1 ? inputs_.tap_step[2] : spacing_ * inputs_.output_step[3],
                         {},
                         job_.weights.direct_matrix(0),
                         job_.weights.direct_panels,
                         channels_,
                         {place.epilogue, place.bias, place.slopes, nullptr, output_rows.begin(), nullptr,
                          residual_rows.begin()}};
    for (Index phase = 0, listed = 0; phase < spacing_; ++phase) {
      for (at[3] = phase; at[3] < box_[3].count; at[3] += depthwise_outputs * spacing_) {
        const Index outputs = inside(at[3], spacing_, depthwise_outputs, box_[3].count).end;
        for (Index i = 0; outputs != listed && i < depthwise_outputs; ++i) {
          output_rows[i] = std::min(i, outputs - 1) * spacing_ * place.output.step[3];
          residual_rows[i] = std::min(i, outputs - 1) * spacing_ * place.residual.step[3];
        }
        listed = outputs;
        strip.runs = list_runs(at, planes, rows, outputs);
        strip.destination.output = place.output.data + offset_of(at, place.output.step);
        strip.destination.residual = place.residual.data + offset_of(at, place.residual.step);
        kernel()(strip);
      }
    }
  }

  [[nodiscard]] std::span<const TapRun> list_runs(const Position& at, Range planes, Range rows,
                                                  Index outputs) const {
    const auto& [depth, height, width] = job_.axes.items;
    const Volume& step = inputs_.tap_step;
    const Index first = inputs_.first + offset_of(at, inputs_.output_step);
    TapRun* end = scratch_.runs;
    for (Index x = 0; x < width.kernel; x += taps_) {
      const Range pixels =
          present(2, at, x * width.dilation, taps_ > 1 ? width.dilation : spacing_ * width.stride,
                  (outputs - 1) * stride_ + taps_);
      const std::uint32_t bits = (1U << pixels.end) - (1U << pixels.begin);
      for (Index z = planes.begin; z < planes.end && bits != 0; ++z)
        for (Index y = rows.begin; y < rows.end; ++y)
          *end++ = {first + z * step[0] + y * step[1] + x * step[2],
                    (z * height.kernel + y) * width.kernel + x, bits};
    }
    return {scratch_.runs, end};
  }

  [[nodiscard]] void (*kernel() const)(const DepthwiseStrip&) {
    static constexpr Array<void (*)(const DepthwiseStrip&), 7> kernels{
        depthwise_kernel<1, 1>, depthwise_kernel<3, 1>, depthwise_kernel<3, 2>, depthwise_kernel<5, 1>,
        depthwise_kernel<5, 2>, depthwise_kernel<7, 1>, depthwise_kernel<7, 2>};
    return kernels[taps_ == 1 ? 0 : taps_ - 3 + stride_];
  }

  const Job& job_;
  const DepthwiseScratch& scratch_;
  Box box_;
  Range channels_;
  BoxInputs inputs_;
  Index spacing_;  ///< between a strip's outputs
  Index taps_;     ///< these two choose the kernel
  Index stride_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
