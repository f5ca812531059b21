#include "bench/network/weights.hpp"

#include <Eigen/Core>
#include <algorithm>

#include "tools/common/values.hpp"

namespace bench::network {
namespace {

/// A row for each channel, and a column for each pixel.
auto as_array(const View& view) {
  const wp::Shape& shape = view.shape();
  return Eigen::Map<const Eigen::ArrayXXf, 0, Eigen::OuterStride<>>(
      view.data(), shape.channels, shape.spatial.volume(), view.strides().spatial[shape.rank() - 1]);
}

/// The output channel that a weight adds to.
wp::Index channel_of(const Node& node, wp::Index weight) {
  if (!node.transposed) return weight / node.terms();
  const wp::Index outputs = node.output.channels / node.groups;
  const wp::Index group = weight / (outputs * node.terms());
  return group * outputs + weight / node.kernel.volume() % outputs;
}

/// Node `i`'s input must be in the runner.
void draw(const Node& node, std::size_t i, Runner& runner, std::span<float> parameters) {
  const auto weights =
      parameters.subspan(node.first_parameter, static_cast<std::size_t>(node.weight_count()));
  tools::fill_normal(weights, static_cast<unsigned>(i), 1 / std::sqrt(static_cast<float>(node.terms())));

  Tensor sums = runner.sums(i, parameters);
  const Eigen::ArrayXf mean = as_array(sums).rowwise().mean();
  const Eigen::ArrayXf variance = (as_array(sums).colwise() - mean).square().rowwise().mean();
  constexpr float least_variance = 1e-5F;  // batch normalisation's epsilon
  // A branch is weaker than what it is added to, as after training, or a deep stack would grow.
  const float deviation = node.residual || node.after ? 0.5F : 1;
  const Eigen::ArrayXf scale = deviation * (variance + least_variance).rsqrt();

  for (wp::Index index = 0; float& weight : weights) weight *= scale[channel_of(node, index++)];
  Eigen::ArrayXXf totals = as_array(sums).colwise() * scale;
  if (node.residual) totals += as_array(runner.tensor(*node.residual));
  float* bias = weights.data() + weights.size();
  for (auto channel : totals.rowwise()) {
    const auto median = channel.begin() + channel.size() / 2;
    std::nth_element(channel.begin(), median, channel.end());
    *bias++ = -*median;
  }
}

}  // namespace

std::vector<float> random_parameters(const Graph& graph, wp::View<const float, wp::nchw> input) {
  std::vector<float> parameters(graph.back().end_parameter());
  Runner runner(graph, 1);
  runner.load(input);
  for (std::size_t i = 0; i < graph.size(); ++i) {
    if (graph[i].has_weights()) draw(graph[i], i, runner, parameters);
    runner.build(i, parameters);
    runner.run(i);
  }
  return parameters;
}

}  // namespace bench::network
