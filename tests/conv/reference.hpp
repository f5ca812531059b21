// Convolution by its definition, in f64. It shares no code with the library.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace reference {

/// One spatial axis. Lower ranks leave the first axes as they are here.
struct Axis {
  long input = 1, kernel = 1, stride = 1, dilation = 1, before = 0, after = 0;

  [[nodiscard]] long output() const {
    return (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
  }
  [[nodiscard]] long source(long at, long tap) const { return at * stride - before + tap * dilation; }
};

struct Layer {
  long batch = 1, groups = 1, inputs = 1, outputs = 1;  // the last two per group
  std::array<Axis, 3> axes = {};
};

/// Adds one filter plane's taps over one input plane.
inline void add_plane(const std::array<Axis, 3>& axes, const double* input, const double* weights,
                      double* output) {
  const auto [d, h, w] = axes;
  const long depth = d.output();
  const long height = h.output();
  const long width = w.output();
  for (long tap = 0; tap < d.kernel * h.kernel * w.kernel; ++tap) {
    for (long row = 0; row < depth * height; ++row) {
      const long z = d.source(row / height, tap / w.kernel / h.kernel);
      const long y = h.source(row % height, tap / w.kernel % h.kernel);
      if (z < 0 || z >= d.input || y < 0 || y >= h.input) continue;
      for (long i = 0, x = w.source(0, tap % w.kernel); i < width; ++i, x += w.stride)
        if (x >= 0 && x < w.input)
          output[row * width + i] += weights[tap] * input[(z * h.input + y) * w.input + x];
    }
  }
}

/// NCHW input and output, OIHW weights.
inline std::vector<double> convolve(const Layer& layer, const std::vector<double>& input,
                                    const std::vector<double>& weights) {
  const auto [d, h, w] = layer.axes;
  const long taps = d.kernel * h.kernel * w.kernel;
  const long input_plane = d.input * h.input * w.input;
  const long output_plane = d.output() * h.output() * w.output();
  const long filters = layer.groups * layer.outputs;
  std::vector<double> output(static_cast<std::size_t>(layer.batch * filters * output_plane));
  for (long plane = 0; plane < layer.batch * filters; ++plane)
    for (long c = 0; c < layer.inputs; ++c)
      add_plane(layer.axes, input.data() + (plane / layer.outputs * layer.inputs + c) * input_plane,
                weights.data() + (plane % filters * layer.inputs + c) * taps,
                output.data() + plane * output_plane);
  return output;
}

}  // namespace reference
