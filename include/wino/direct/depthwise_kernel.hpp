// The depthwise kernels. Each channel has its own filter, so lanes run across channels on both sides.
#pragma once

#include "wino/gemm/kernel.hpp"
#include "wino/plan/boxing.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Some neighbouring taps along a line, and the pixels that they meet along a strip of outputs.
struct TapRun {
  Index pixel;  ///< the offset of the first
  Index tap;
  std::uint32_t present;  ///< a bit for each pixel that is not padding
};

/// Up to `depthwise_outputs` neighbouring outputs, for a range of channels. Steps are in floats.
struct DepthwiseStrip {
  const float* inputs;
  Index origin;  ///< of the runs' offsets
  Index pixel_step;
  std::span<const TapRun> runs;
  const float* weights;
  Index tap_step;  ///< between the numbers of a run's taps
  Panels panels;
  Range channels;
  Destination destination;  ///< without an epilogue for plain sums
};

/// Strips that follow one another along a line, and meet the padding alike. Offsets are for the first.
struct AlikeStrips {
  std::span<const TapRun> runs;
  Index count;
  Array<Index, depthwise_outputs> output_rows;
  Array<Index, depthwise_outputs> residual_rows;
};

/// Lines that follow one another, and have the same strips.
struct DepthwiseLines {
  struct Move {
    Index input, output, residual;
  };

  DepthwiseStrip first;  ///< without the runs and the rows, which `strips` have
  std::span<const AlikeStrips> strips;
  Index count;
  Move next_line;
  Move next_strip;
  Move ahead = {};  ///< to the strip to prefetch, if there is one
};

/// The vectors of channels that share each address and each test for padding, where registers allow.
inline constexpr Index depthwise_vectors = std::min<Index>(isa.depthwise_vectors, panel_width / lanes);

/// How the depthwise kernel takes a step, and how it finishes and stores a strip.
struct F32Lanes {
  [[gnu::always_inline]] static Vec fma(Vec a, Vec b, Vec sum) { return xsimd::fma(a, b, sum); }

  template <Index rows, Index width>
  [[gnu::always_inline]] static void store(Array<Vec, rows * width>& sums, const Destination& to, Index row,
                                           Index column, Index tail) {
    to.store<rows, width>(sums, row, column, tail);
  }
};

/// For `width` vectors of one panel, from channel `c` of the strip, and outputs that lie `stride` pixels
/// apart. Each pixel is loaded once for all the windows that hold it.
template <class Lanes, Index taps, Index stride, Index width>
[[gnu::always_inline]] inline void depthwise_channels(const DepthwiseStrip& strip, Index c) {
  const auto& [inputs, origin, pixel_step, runs, all_weights, tap_step, panels, channels, destination] =
      strip;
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
      of_tap = as_base(i == 0 ? of_tap : of_tap + tap_step * weight_step);
      unrolled<width>([&](Index j) WINOPOOL_INLINE { w[i * width + j] = load_vec(of_tap + j * lanes); });
    });
    Index pixel = origin + run.pixel + c;
    WINOPOOL_UNROLL
    for (Index x = 0; x < (depthwise_outputs - 1) * stride + taps; ++x, pixel += pixel_step) {
      if ((present >> x & 1) == 0) [[unlikely]]
        continue;
      const float* const values = as_base(inputs + pixel);
      unrolled<width>([&](Index j) WINOPOOL_INLINE {
        const Vec value = in_register(load_vec(values + j * lanes, count));
        unrolled<depthwise_outputs>([&](Index i) WINOPOOL_INLINE {
          if (const Index tap = x - i * stride; tap >= 0 && tap < taps)
            sums[i * width + j] = Lanes::fma(w[tap * width + j], value, sums[i * width + j]);
        });
      });
    }
  }
  if (destination.epilogue != nullptr)
    return Lanes::template store<depthwise_outputs, width>(sums, destination, 0, c, count);
  destination.template store_as_they_are<depthwise_outputs, width>(sums, 0, c, lanes);
}

/// The pixels that a later strip adds to those before it, and its outputs.
template <Index stride, Index width>
[[gnu::always_inline]] inline void prefetch_strip(const DepthwiseStrip& strip, Index c,
                                                  const DepthwiseLines::Move& ahead) {
  if (ahead.input == 0) return;
  constexpr Index lines = ceil_div(width * Index{sizeof(Vec)}, cache_line);
  const auto address = [=](const float* data, Index offset) {
    return reinterpret_cast<std::uintptr_t>(data) + to_size(offset + c) * sizeof(float);
  };
  for (const TapRun& run : strip.runs.last(std::min<std::size_t>(strip.runs.size(), stride)))
    for (Index x = 0; x < depthwise_outputs * stride; ++x)
      prefetch_lines<lines, Cache::l2>(
          address(strip.inputs, strip.origin + run.pixel + ahead.input + x * strip.pixel_step));
  for (Index i = 0; i < depthwise_outputs; ++i)
    prefetch_lines<lines, Cache::l2>(
        address(strip.destination.output, strip.destination.output_rows[i] + ahead.output));
}

template <class Lanes, Index taps, Index stride>
void depthwise_kernel(const DepthwiseLines& given) {
  const DepthwiseLines lines = given;  // a copy, which the stores cannot alias
  constexpr Index step = depthwise_vectors * lanes;
  DepthwiseStrip strip = lines.first;
  for (Index line = 0; line < lines.count; ++line) {
    for (const AlikeStrips& alike : lines.strips) {
      strip.runs = alike.runs;
      strip.destination.output_rows = alike.output_rows.begin();
      strip.destination.residual_rows = alike.residual_rows.begin();
      for (Index i = 0; i < alike.count; ++i) {
        const Destination& start = lines.first.destination;
        strip.origin = line * lines.next_line.input + i * lines.next_strip.input;
        strip.destination.output =
            start.output + (line * lines.next_line.output + i * lines.next_strip.output);
        strip.destination.residual =
            start.residual + (line * lines.next_line.residual + i * lines.next_strip.residual);
        Index c = 0;
        if constexpr (depthwise_vectors > 1)
          for (; c + step <= strip.channels.size(); c += step) {
            prefetch_strip<stride, depthwise_vectors>(strip, c, lines.ahead);
            depthwise_channels<Lanes, taps, stride, depthwise_vectors>(strip, c);
          }
        for (; c < strip.channels.size(); c += lanes) {
          prefetch_strip<stride, 1>(strip, c, lines.ahead);
          depthwise_channels<Lanes, taps, stride, 1>(strip, c);
        }
      }
    }
  }
}

/// For runs of 1, 2, 3, 5 or 7 taps, and outputs that lie 1 or 2 pixels apart.
template <class Lanes>
void run_depthwise_kernel(Index taps, Index stride, const DepthwiseLines& lines) {
  static constexpr Array<void (*)(const DepthwiseLines&), 8> kernels{
      depthwise_kernel<Lanes, 1, 1>, depthwise_kernel<Lanes, 2, 1>, depthwise_kernel<Lanes, 3, 1>,
      depthwise_kernel<Lanes, 3, 2>, depthwise_kernel<Lanes, 5, 1>, depthwise_kernel<Lanes, 5, 2>,
      depthwise_kernel<Lanes, 7, 1>, depthwise_kernel<Lanes, 7, 2>};
  kernels[taps <= 2 ? taps - 1 : taps - 2 + stride](lines);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
