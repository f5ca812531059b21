// Pooling by its definition, in f64, one element at a time.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "pool/options.hpp"

namespace test {

namespace wp = winopool;
using wp::Index;

/// The positions of one window's taps on the input, and how many it has with the padding counted.
struct AxisWindow {
  std::vector<Index> taps;
  Index padded = 0;
};

inline std::vector<AxisWindow> windows_along(const wp::PoolOptions& options, Index axis, Index size) {
  const auto at = [&](const wp::Extents& option) { return option[option.size() == 1 ? 0 : axis]; };
  std::vector<AxisWindow> windows;
  if (!options.adaptive.empty()) {
    const Index count = at(options.adaptive);
    for (Index o = 0; o < count; ++o) {
      AxisWindow& window = windows.emplace_back();
      for (Index i = o * size / count; i * count < (o + 1) * size; ++i) window.taps.push_back(i);
      window.padded = std::ssize(window.taps);
    }
    return windows;
  }
  const Index stride = at(options.stride.empty() ? options.kernel : options.stride);
  const Index span = (at(options.kernel) - 1) * at(options.dilation) + 1;
  Index before = at(options.padding.before);
  Index after = at(options.padding.after);
  const bool given = options.padding.mode == wp::Padding::Mode::given;
  if (!given) {
    const Index total = std::max<Index>((size - 1) / stride * stride + span - size, 0);
    before = options.padding.mode == wp::Padding::Mode::same_upper ? total / 2 : (total + 1) / 2;
    after = total - before;
  }
  const bool ceil = given && options.ceil_mode;
  Index start = -before;
  for (; start + span < size + after + (ceil ? stride : 1); start += stride) {
    AxisWindow& window = windows.emplace_back();
    for (Index i = start; i < start + span; i += at(options.dilation)) {
      if (i >= 0 && i < size) window.taps.push_back(i);
      if (i < size + after) ++window.padded;
    }
  }
  if (ceil && !windows.empty() && start - stride >= size) windows.pop_back();
  return windows;
}

inline double reduce_window(wp::PoolKind kind, const double* plane, const std::array<Index, 3>& size,
                            const AxisWindow& depth, const AxisWindow& height, const AxisWindow& width) {
  double largest = -HUGE_VAL;
  double sum = 0;
  double squares = 0;
  double count = 0;
  for (const Index z : depth.taps)
    for (const Index y : height.taps)
      for (const Index x : width.taps) {
        const double value = plane[(z * size[1] + y) * size[2] + x];
        if (value > largest || std::isnan(value)) largest = value;
        sum += value;
        squares += value * value;
        ++count;
      }
  if (kind == wp::PoolKind::max) return largest;
  if (kind == wp::PoolKind::l2) return std::sqrt(squares);
  if (count == 0) return 0;
  if (kind == wp::PoolKind::avg_exclude_pad) return sum / count;
  return sum / static_cast<double>(depth.padded * height.padded * width.padded);
}

/// Input and output are in NCHW order. The output is empty if no window fits.
inline std::vector<double> reference_pool(const wp::PoolOptions& options, const wp::Shape& shape,
                                          const std::vector<double>& x) {
  std::array<Index, 3> size{1, 1, 1};
  std::array<std::vector<AxisWindow>, 3> windows;
  windows.fill({AxisWindow{{0}, 1}});
  for (Index axis = 0; axis < shape.rank(); ++axis) {
    const auto slot = static_cast<std::size_t>(axis);
    size[slot] = shape.spatial[axis];
    windows[slot] = windows_along(options, axis, size[slot]);
  }
  std::vector<double> y;
  for (Index plane = 0; plane < shape.batch * shape.channels; ++plane)
    for (const AxisWindow& depth : windows[0])
      for (const AxisWindow& height : windows[1])
        for (const AxisWindow& width : windows[2])
          y.push_back(reduce_window(options.kind, x.data() + plane * size[0] * size[1] * size[2], size, depth,
                                    height, width));
  return y;
}

}  // namespace test
