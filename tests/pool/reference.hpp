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

/// One window's elements, as flat positions within a channel in row-major order.
struct FlatWindow {
  std::vector<Index> taps;
  Index padded = 1;
};

/// Calls `body` with each window of one channel, in row-major order.
template <class Body>
void for_each_window(const wp::PoolOptions& options, const wp::Shape& shape, const Body& body) {
  std::array<Index, 3> size{1, 1, 1};
  std::array<std::vector<AxisWindow>, 3> windows;
  windows.fill({AxisWindow{{0}, 1}});
  for (Index axis = 0; axis < shape.rank(); ++axis) {
    const auto slot = static_cast<std::size_t>(axis);
    size[slot] = shape.spatial[axis];
    windows[slot] = windows_along(options, axis, size[slot]);
  }
  FlatWindow window;
  for (const AxisWindow& depth : windows[0])
    for (const AxisWindow& height : windows[1])
      for (const AxisWindow& width : windows[2]) {
        window.taps.clear();
        for (const Index z : depth.taps)
          for (const Index y : height.taps)
            for (const Index x : width.taps) window.taps.push_back((z * size[1] + y) * size[2] + x);
        window.padded = depth.padded * height.padded * width.padded;
        body(window);
      }
}

/// The first of the largest, or the last NaN, or -1 if the window is empty.
inline Index winner(const double* plane, const FlatWindow& window) {
  Index best = -1;
  for (const Index tap : window.taps)
    if (best < 0 || plane[tap] > plane[best] || std::isnan(plane[tap])) best = tap;
  return best;
}

inline double divisor(wp::PoolKind kind, const FlatWindow& window) {
  return static_cast<double>(kind == wp::PoolKind::avg_exclude_pad ? std::ssize(window.taps) : window.padded);
}

inline double reduce_window(wp::PoolKind kind, const double* plane, const FlatWindow& window) {
  if (window.taps.empty()) return kind == wp::PoolKind::max ? -HUGE_VAL : 0;
  if (kind == wp::PoolKind::max) return plane[winner(plane, window)];
  double sum = 0;
  for (const Index tap : window.taps) sum += kind == wp::PoolKind::l2 ? plane[tap] * plane[tap] : plane[tap];
  return kind == wp::PoolKind::l2 ? std::sqrt(sum) : sum / divisor(kind, window);
}

/// `of_window(plane, window)` for every output. Input and output are in NCHW order.
template <class Function>
std::vector<double> map_windows(const wp::PoolOptions& options, const wp::Shape& shape,
                                const std::vector<double>& x, const Function& of_window) {
  std::vector<double> y;
  for (Index plane = 0; plane < shape.batch * shape.channels; ++plane)
    for_each_window(options, shape, [&](const FlatWindow& window) {
      y.push_back(static_cast<double>(of_window(x.data() + plane * shape.spatial.volume(), window)));
    });
  return y;
}

/// Empty if no window fits.
inline std::vector<double> reference_pool(const wp::PoolOptions& options, const wp::Shape& shape,
                                          const std::vector<double>& x) {
  return map_windows(options, shape, x, [&](const double* plane, const FlatWindow& window) {
    return reduce_window(options.kind, plane, window);
  });
}

inline std::vector<double> reference_indices(const wp::PoolOptions& options, const wp::Shape& shape,
                                             const std::vector<double>& x) {
  return map_windows(options, shape, x, winner);
}

inline std::vector<double> reference_backward(const wp::PoolOptions& options, const wp::Shape& shape,
                                              const std::vector<double>& x, const std::vector<double>& dy) {
  std::vector<double> dx(x.size());
  const double* next = dy.data();
  for (Index first = 0; first < shape.size(); first += shape.spatial.volume())
    for_each_window(options, shape, [&](const FlatWindow& window) {
      const double* const plane = x.data() + first;
      double* const to = dx.data() + first;
      const double gradient = *next++;
      if (options.kind == wp::PoolKind::max) {
        if (!window.taps.empty()) to[winner(plane, window)] += gradient;
      } else if (options.kind != wp::PoolKind::l2) {
        for (const Index tap : window.taps) to[tap] += gradient / divisor(options.kind, window);
      } else if (const double y = reduce_window(options.kind, plane, window); y != 0) {
        for (const Index tap : window.taps) to[tap] += gradient * plane[tap] / y;
      }
    });
  return dx;
}

}  // namespace test
