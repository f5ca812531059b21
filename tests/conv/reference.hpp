// Convolution by its definition, in f64. It shares no code with the library.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace reference {

/// One spatial axis. Lower ranks leave the first axes as they are here.
struct Axis {
  long input = 1, kernel = 1, stride = 1, dilation = 1, before = 0, after = 0;
  long output_padding = 0;  // of a transposed layer

  [[nodiscard]] long output() const {
    return (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
  }
  [[nodiscard]] long transposed_output() const {
    return (input - 1) * stride + (kernel - 1) * dilation + 1 - before - after + output_padding;
  }
  [[nodiscard]] long source(long at, long tap) const { return at * stride - before + tap * dilation; }
};

enum class Mode { zeros, reflect, replicate, circular };

struct Layer {
  long batch = 1, groups = 1, inputs = 1, outputs = 1;  // the last two per group
  std::array<Axis, 3> axes = {};
  Mode mode = Mode::zeros;
  bool transposed = false;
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

/// NCHW input and output, OIHW weights, and padding of zeros.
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

/// For each position along a padded axis, the pixel that it holds.
inline std::vector<long> padded_axis(const Axis& axis, Mode mode) {
  std::vector<long> pixels;
  for (long i = axis.before; i > 0; --i)
    pixels.push_back(mode == Mode::reflect ? i : mode == Mode::circular ? axis.input - i : 0);
  for (long i = 0; i < axis.input; ++i) pixels.push_back(i);
  for (long i = 0; i < axis.after; ++i)
    pixels.push_back(mode == Mode::circular ? i : axis.input - (mode == Mode::reflect ? i + 2 : 1));
  return pixels;
}

/// Convolves a padded copy, for the modes other than zeros.
inline std::vector<double> convolve_padded(Layer layer, const std::vector<double>& input,
                                           const std::vector<double>& weights) {
  const auto [d, h, w] = layer.axes;
  const std::vector<long> slices = padded_axis(d, layer.mode);
  const std::vector<long> rows = padded_axis(h, layer.mode);
  const std::vector<long> columns = padded_axis(w, layer.mode);
  std::vector<double> padded;
  for (long plane = 0; plane < layer.batch * layer.groups * layer.inputs; ++plane)
    for (const long z : slices)
      for (const long y : rows)
        for (const long x : columns)
          padded.push_back(
              input.at(static_cast<std::size_t>(((plane * d.input + z) * h.input + y) * w.input + x)));
  for (Axis& axis : layer.axes)
    axis = {axis.before + axis.input + axis.after, axis.kernel, axis.stride, axis.dilation};
  return convolve(layer, padded, weights);
}

/// Adds each pixel of one input plane, times each tap, to the output that it lands on.
inline void scatter_plane(const std::array<Axis, 3>& axes, const double* input, const double* weights,
                          double* output) {
  const auto [d, h, w] = axes;
  const long depth = d.transposed_output();
  const long height = h.transposed_output();
  const long width = w.transposed_output();
  for (long tap = 0; tap < d.kernel * h.kernel * w.kernel; ++tap) {
    for (long row = 0; row < d.input * h.input; ++row) {
      const long z = d.source(row / h.input, tap / w.kernel / h.kernel);
      const long y = h.source(row % h.input, tap / w.kernel % h.kernel);
      if (z < 0 || z >= depth || y < 0 || y >= height) continue;
      for (long i = 0, x = w.source(0, tap % w.kernel); i < w.input; ++i, x += w.stride)
        if (x >= 0 && x < width)
          output[(z * height + y) * width + x] += weights[tap] * input[row * w.input + i];
    }
  }
}

/// A transposed layer: NCHW input and output, IOHW weights.
inline std::vector<double> scatter(const Layer& layer, const std::vector<double>& input,
                                   const std::vector<double>& weights) {
  const auto [d, h, w] = layer.axes;
  const long taps = d.kernel * h.kernel * w.kernel;
  const long input_plane = d.input * h.input * w.input;
  const long output_plane = d.transposed_output() * h.transposed_output() * w.transposed_output();
  const long channels = layer.groups * layer.inputs;
  std::vector<double> output(
      static_cast<std::size_t>(layer.batch * layer.groups * layer.outputs * output_plane));
  for (long plane = 0; plane < layer.batch * channels; ++plane)
    for (long k = 0; k < layer.outputs; ++k)
      scatter_plane(layer.axes, input.data() + plane * input_plane,
                    weights.data() + (plane % channels * layer.outputs + k) * taps,
                    output.data() + (plane / layer.inputs * layer.outputs + k) * output_plane);
  return output;
}

/// Any layer.
inline std::vector<double> run(const Layer& layer, const std::vector<double>& input,
                               const std::vector<double>& weights) {
  if (layer.transposed) return scatter(layer, input, weights);
  return layer.mode == Mode::zeros ? convolve(layer, input, weights) : convolve_padded(layer, input, weights);
}

}  // namespace reference
