// The gradients of a convolution by their definition, in f64. It shares no code with the library.
#pragma once

#include "tests/conv/reference.hpp"

namespace reference {

struct Gradients {
  std::vector<double> input, weights, bias;
};

/// One tap of one pair of planes. Each narrow pixel meets one wide pixel, or a zero of the padding.
inline void add_tap_gradients(const std::array<Axis, 3>& axes, bool transposed, long tap, double weight,
                              const double* x, const double* dy, double* dx, double& dw) {
  const auto narrow = [&](const Axis& axis) { return transposed ? axis.input : axis.output(); };
  const auto wide = [&](const Axis& axis) { return transposed ? axis.transposed_output() : axis.input; };
  const auto [d, h, w] = axes;
  const long width = narrow(w);
  const long wide_width = wide(w);
  for (long row = 0; row < narrow(d) * narrow(h); ++row) {
    const long z = d.source(row / narrow(h), tap / w.kernel / h.kernel);
    const long y = h.source(row % narrow(h), tap / w.kernel % h.kernel);
    const bool row_inside = z >= 0 && z < wide(d) && y >= 0 && y < wide(h);
    const long wide_row = (z * wide(h) + y) * wide_width;
    for (long i = 0, at = w.source(0, tap % w.kernel); i < width; ++i, at += w.stride) {
      const long x_index = transposed ? row * width + i : wide_row + at;
      const long dy_index = transposed ? wide_row + at : row * width + i;
      if (row_inside && at >= 0 && at < wide_width) {
        dw += x[x_index] * dy[dy_index];
        dx[x_index] += weight * dy[dy_index];
      } else {
        dw += 0 * (transposed ? x[x_index] : dy[dy_index]);
      }
    }
  }
}

/// Tensors are NCHW, and the weights OIHW, or IOHW if the layer is transposed.
inline Gradients gradients(const Layer& layer, const std::vector<double>& x,
                           const std::vector<double>& weights, const std::vector<double>& dy) {
  const long filters = layer.groups * layer.outputs;
  const long taps = std::ssize(weights) / filters / layer.inputs;
  const long x_plane = std::ssize(x) / layer.batch / layer.groups / layer.inputs;
  const long dy_plane = std::ssize(dy) / layer.batch / filters;
  Gradients result{std::vector<double>(x.size()), std::vector<double>(weights.size()),
                   std::vector<double>(static_cast<std::size_t>(filters))};
  for (long i = 0; i < std::ssize(dy); ++i) result.bias.begin()[i / dy_plane % filters] += dy.begin()[i];
  for (long plane = 0; plane < layer.batch * filters; ++plane) {
    const long k = plane % filters;
    for (long c = 0; c < layer.inputs; ++c) {
      const long source = (plane / layer.outputs * layer.inputs + c) * x_plane;
      const long pair = layer.transposed
                            ? (k / layer.outputs * layer.inputs + c) * layer.outputs + k % layer.outputs
                            : k * layer.inputs + c;
      for (long tap = 0; tap < taps; ++tap)
        add_tap_gradients(layer.axes, layer.transposed, tap, weights.begin()[pair * taps + tap],
                          x.data() + source, dy.data() + plane * dy_plane, result.input.data() + source,
                          result.weights.begin()[pair * taps + tap]);
    }
  }
  return result;
}

}  // namespace reference
