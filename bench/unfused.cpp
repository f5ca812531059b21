#include "bench/unfused.hpp"

#include <Eigen/Core>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "tools/common/activation.hpp"
#include "tools/common/threads.hpp"

namespace bench {
namespace {

using wp::Index;
using Values = Eigen::Map<const Eigen::ArrayXf>;
using Results = Eigen::Map<Eigen::ArrayXf>;

template <class Expression>
void activate(const wp::Activation& activation, const Expression& x, Results y) {
  using enum wp::Activation::Kind;
  switch (activation.kind) {
    case clamp: y = x.max(activation.low).min(activation.high); break;
    case slope: y = x.max(0.0F) + activation.slopes[0] * x.min(0.0F); break;
    case sigmoid: y = x.logistic(); break;
    case tanh: y = x.tanh(); break;
    case silu: y = x * x.logistic(); break;
    case hard_swish: y = x * (x * (1.0F / 6) + 0.5F).max(0.0F).min(1.0F); break;
    case gelu: y = 0.5F * x * (1.0F + (x * (std::numbers::sqrt2_v<float> / 2)).erf()); break;
  }
}

/// The position that a padded axis repeats at `position`.
Index source_of(Index position, Index extent, const std::string& mode) {
  if (mode == "replicate") return std::clamp<Index>(position, 0, extent - 1);
  if (mode == "circular") return (position + extent) % extent;
  return position < extent ? std::abs(position) : 2 * (extent - 1) - position;
}

/// Moves one axis's padding from the layer into its input.
void pad(Problem& problem, Index axis, const Settings& settings) {
  wp::Shape& shape = problem.layer.input;
  const Index width = std::exchange(problem.layer.padding[axis], 0);
  const Index extent = shape.spatial[axis];
  Index step = settings.layout == "nhwc" ? shape.channels : 1;
  for (Index inner = axis + 1; inner < shape.rank(); ++inner) step *= shape.spatial[inner];
  std::vector<float> padded;
  for (Index line = 0; line < shape.size(); line += extent * step) {
    for (Index position = -width; position < extent + width; ++position) {
      const float* from =
          problem.operands.input.data() + line + source_of(position, extent, settings.padding_mode) * step;
      padded.insert(padded.end(), from, from + step);
    }
  }
  problem.operands.input = std::move(padded);
  shape.spatial[axis] += 2 * width;
}

}  // namespace

void input_pass(const Layer& layer, const Operands& operands, const Settings& settings, std::span<float> to) {
  const wp::Activation activation = tools::to_activation("--input-activation", settings.input_activation);
  const bool by_pixel = settings.layout == "nhwc";
  const Index channels = layer.input.channels;
  const Index length = by_pixel ? channels : layer.input.spatial.volume();
  const Index rows = layer.input.size() / length;
  const float* from = operands.input.data();
  const Values scale(operands.scale.data(), std::ssize(operands.scale));
  const Values shift(operands.shift.data(), std::ssize(operands.shift));
  tools::executor(settings.threads).run(settings.threads, [&](int worker) {
    const Index first = rows * worker / settings.threads;
    const Index end = rows * (worker + 1) / settings.threads;
    if (!settings.input_affine) {
      const Index count = (end - first) * length;
      activate(activation, Values(from + first * length, count), {to.data() + first * length, count});
      return;
    }
    for (Index row = first; row < end; ++row) {
      const Values x(from + row * length, length);
      const Results y(to.data() + row * length, length);
      if (by_pixel) {
        activate(activation, x * scale + shift, y);
      } else {
        activate(activation, x * scale[row % channels] + shift[row % channels], y);
      }
    }
  });
}

Problem unfused(const Layer& layer, const Operands& operands, const Settings& settings) {
  Problem problem{layer, operands};
  if (settings.has_input_operations()) input_pass(layer, operands, settings, problem.operands.input);
  if (settings.padding_mode != "zeros")
    for (Index axis = 0; axis < layer.input.rank(); ++axis) pad(problem, axis, settings);
  return problem;
}

}  // namespace bench
