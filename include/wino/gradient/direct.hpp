// The weight gradient of a box of outputs, by its definition. In the GEMM, a row is an input and a tap, a
// term is an output pixel, and dy stands in for the weights.
#pragma once

#include "wino/detail/stopwatch.hpp"
#include "wino/direct/inputs.hpp"
#include "wino/gemm/skipping.hpp"
#include "wino/io/ahead.hpp"
#include "wino/plan/gradient.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Adds a vector of channels from each of some pixels to `sum`. Several short sums err less than a long one,
/// above all when dy is constant.
inline void add_pixels(float* sum, const float* first, Index rows, Index row_step, Index columns,
                       Index step) {
  Array<Vec, 4> parts{};
  for (Index y = 0; y < rows; ++y, first += row_step) {
    Index x = 0;
    for (; x + 4 <= columns; x += 4)
      unrolled<4>([&](Index i) WINOPOOL_INLINE { parts[i] += load_vec(first + (x + i) * step); });
    for (; x < columns; ++x) parts[0] += load_vec(first + x * step);
  }
  store_vec(sum, load_vec(sum) + ((parts[0] + parts[1]) + (parts[2] + parts[3])));
}

/// Where a block's sums, or those of some of its outputs, are added up.
struct GradientSums {
  float* weights;
  Index stride;
  float* bias;  ///< if it is wanted
};

/// The two tensors of a weight gradient. Without `x` there is only the bias's.
struct Factors {
  const Reader* x;
  const Reader& dy;

  /// Lists the memory under some outputs, for the GEMM to prefetch.
  void expect(const Job& job, const ChannelBlock& block, const Region& outputs, Lookahead& list) const {
    dy.expect({outputs.image, block.outputs, outputs.z, outputs.y, outputs.x}, list);
    Region inputs = newest_inputs(job, outputs, {});
    inputs.channels = block.inputs;
    x->expect(inputs, list);
  }
};

class DirectGradient {
 public:
  /// For the largest block of channels and the largest box.
  DirectGradient(const Job& block, const Box& box, bool per_channel, Arena& arena)
      : job_(block),
        per_channel_(per_channel),
        pixel_list_(outputs_in(box), arena),
        row_list_(block.layer.taps() * block.layer.inputs, arena),
        tap_list_(block.layer.taps(), arena),
        plane_list_(block.layer.inputs, arena),
        pixels_(arena.take<float>(staged_floats(block, box, 1) + lanes)),
        gradients_(arena.take<float>(outputs_in(box) * round_up(block.layer.outputs, lanes) + lanes)),
        planes_(arena.take<float>(
            per_channel ? 0 : round_up(block.layer.inputs, lanes) * plane_pitch(outputs_in(box)))),
        paused_(arena.take<float>(per_channel ? 0 : (block.layer.inputs + 1) * skipping_width)) {}

  void add(const Factors& factors, const Box& box, const ChannelBlock& block, const GradientSums& sums,
           Stopwatch& stopwatch, const Lookahead& ahead = {}) {
    const Panels panels{outputs_in(box), block.outputs.size()};
    read_gradients(factors.dy, box, block.outputs, panels);
    if (sums.bias != nullptr)
      for_each_vector_of(panels, [&](Index c, const float* dy, Index step) {
        add_pixels(sums.bias + c, dy, 1, 0, panels.depth, step);
      });
    if (factors.x == nullptr) return;
    const BoxInputs x = stage_inputs(job_.axes, *factors.x, {&box, 1}, box, block.inputs, pixels_);
    stopwatch.lap(&PhaseTimes::input);
    const auto list = [&](OffsetList& offsets, Index channels) {
      return offsets.list({channels, job_.axes[0].kernel, job_.axes[1].kernel, job_.axes[2].kernel},
                          {1, x.tap_step[0], x.tap_step[1], x.tap_step[2]});
    };
    const Rows windows{x.data, pixel_list_.list(counts_of(box), x.output_step), list(tap_list_, 1),
                       block.inputs.size()};
    Product product{.weights = gradients_,
                    .panels = panels,
                    .columns = {0, panels.columns},
                    .results = sums.weights,
                    .result_stride = sums.stride,
                    .terms = gradient_terms,
                    .lookahead = ahead.part(1, 0),
                    .accumulate = true};
    if (per_channel_) {
      multiply_channels(windows, panels, sums.weights, sums.stride);
    } else {
      constexpr double transposing = 20;  // costs as much as this many columns
      const bool skips = 2 * panels.depth >= mask_terms &&
                         worth_skipping(windows, panels.columns, transposing / real(panels.columns)) &&
                         all_finite(gradients_, panels.size());
      if (stopwatch.counts())
        stopwatch.count(skips ? &PhaseTimes::sparse_boxes : &PhaseTimes::dense_boxes, 1);
      product.left = {x.data, list(row_list_, block.inputs.size()), windows.rows, 1};
      skips ? multiply_without_zeros(windows, product) : multiply(product);
    }
    stopwatch.lap(&PhaseTimes::gemm);
  }

 private:
  static Index plane_pitch(Index pixels) { return spread(round_up(pixels, lanes)); }

  void read_gradients(const Reader& dy, const Box& box, Range channels, const Panels& panels) const {
    for (Index column = 0; column < panels.columns; column += panel_width) {
      const Index width = panels.width(column);
      const Range some{channels.begin + column, std::min(channels.begin + column + width, channels.end)};
      Patch patch{gradients_ + panels.offset(column), box[3].count * width, width};
      if (some.size() < width) clear_floats(patch.data, panels.depth * width);
      for_each_plane(box, some, [&](const Region& region) {
        dy.read(region, patch, {});
        patch.data += region.y.count * patch.row_stride;
      });
    }
  }

  /// Calls `function(channel, gradients, step)` for each vector of channels.
  template <class Function>
  [[gnu::always_inline]] void for_each_vector_of(const Panels& panels, const Function& function) const {
    for (Index c = 0; c < panels.columns; c += lanes) {
      const Index panel = c & -panel_width;
      function(c, gradients_ + panels.offset(panel) + (c - panel), panels.width(panel));
    }
  }

  /// With a filter for each channel, lanes run across the channels of both tensors.
  void multiply_channels(const Rows& windows, const Panels& panels, float* sums, Index stride) const {
    for_each_vector_of(panels, [&](Index c, const float* gradients, Index step) {
      Index tap = 0;
      const auto cover = [&]<Index n>() WINOPOOL_INLINE {
        for (; tap + n <= std::ssize(windows.runs); tap += n) {
          Array<const float*, n> x;
          unrolled<n>([&](Index i)
                          WINOPOOL_INLINE { x[i] = windows.data + windows.runs[to_size(tap + i)] + c; });
          Array<Vec, n> parts{};
          const float* dy = gradients;
          for (const Index pixel : windows.rows) {
            const Vec factor = in_register(load_vec(std::exchange(dy, dy + step)));
            unrolled<n>([&](Index i) WINOPOOL_INLINE {
              parts[i] = xsimd::fma(factor, load_vec(x[i] + pixel), parts[i]);
            });
          }
          unrolled<n>([&](Index i) WINOPOOL_INLINE {
            float* const sum = sums + (tap + i) * stride + c;
            store_vec(sum, load_vec(sum) + parts[i]);
          });
        }
      };
      cover.template operator()<9>();
      cover.template operator()<7>();
      cover.template operator()<3>();
      cover.template operator()<1>();
    });
  }

  /// The skipping kernel wants each row's terms side by side, so each tap's pixels become planes.
  void multiply_without_zeros(const Rows& windows, Product product) {
    const Index pixels = std::ssize(windows.rows);
    const Index pitch = plane_pitch(pixels);
    product.left = {planes_, plane_list_.list({1, 1, 1, windows.run_length}, {0, 0, 0, pitch}), one_run,
                    pixels};
    float* sums = product.results;
    const Index stride =
        std::exchange(product.result_stride, product.result_stride * std::ssize(windows.runs));
    for (const Index tap : windows.runs) {
      for_each_square(windows.run_length, pixels, true, [&](const Corner at) WINOPOOL_INLINE {
        Square square;
        unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
          square[i] = load_vec(windows.data + tap + at.channel +
                               windows.rows[to_size(std::min(at.pixel + i, pixels - 1))]);
        });
        transpose(square);
        store_square(planes_ + at.channel * pitch + at.pixel, pitch, lanes, 1, lanes, square);
      });
      for (Index column = 0; column < product.panels.columns; column += skipping_width) {
        product.columns = {column, std::min(column + skipping_width, product.panels.columns)};
        product.results = sums + column;
        multiply_skipping(product, paused_);
        product.lookahead = {};
      }
      sums += stride;
    }
  }

  const Job& job_;
  bool per_channel_;
  OffsetList pixel_list_;
  OffsetList row_list_;
  OffsetList tap_list_;
  OffsetList plane_list_;
  float* pixels_;
  float* gradients_;
  float* planes_;
  float* paused_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
