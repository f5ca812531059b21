#include "bench/network/runner.hpp"

#include "tools/common/pool.hpp"
#include "tools/common/threads.hpp"
#include "tools/common/transposed.hpp"
#include "winopool/convert.hpp"

namespace bench::network {

Runner::Runner(const Graph& graph, int threads, Building building)
    : graph_(&graph), executor_(tools::executor(threads)), building_(building), steps_(graph.size()) {
  const BufferPlan plan = plan_buffers(graph);
  for (const wp::Index size : plan.sizes) buffers_.emplace_back(wp::Shape{1, 1, size});
  for (std::size_t i = 0; const Place& place : plan.places) {
    const View whole(buffers_[place.buffer].data(), graph[place.whole].output);
    tensors_.push_back(whole.channels(place.first_channel, graph[i++].output.channels));
  }
}

void Runner::reserve(std::size_t workspace_bytes) {
  workspace_.resize(std::max(workspace_.size(), workspace_bytes));
}

template <class Operator>
Runner::Step Runner::make_convolution(const Node& node, std::span<const float> parameters,
                                      const View& output) {
  const auto weights =
      parameters.subspan(node.first_parameter, static_cast<std::size_t>(node.weight_count()));
  const auto bias = std::span(weights.end(), static_cast<std::size_t>(node.output.channels));
  wp::ConvOptions options = node.options();
  options.input_activation = node.before;
  options.activation = node.activation;
  if (building_.hints) options.typical_input = node.input;
  const wp::Filters filters(weights, node.filter_shape());
  if (building_.compact) {
    wp::ConvOptions direct = options;
    direct.algorithm = wp::Algorithm::direct;
    options.max_packed_bytes = Operator(filters, bias, direct).packed_bytes() * 11 / 10;
  }
  const Operator conv(filters, bias, options);
  reserve(conv.workspace_bytes(node.input, executor_.workers()));

  typename Operator::Call call{.residual_after_activation = !node.residual && node.after,
                               .accumulate = node.residual && node.after,
                               .executor = executor_};
  if (const auto addend = node.residual ? node.residual : node.after) call.residual = tensors_[*addend];
  // With two addends, the output starts as the second.
  const View start = node.residual && node.after ? tensors_[*node.after] : output;
  const View input = tensors_[node.sources[0]];
  return {[=](std::span<std::byte> workspace, wp::PhaseTimes* times) mutable {
            if (start.data() != output.data()) wp::convert(start, output, call.executor);
            call.workspace = workspace;
            call.times = times;
            conv(input, output, call);
          },
          conv.describe(node.input), conv.packed_bytes()};
}

Runner::Step Runner::make_step(const Node& node, std::span<const float> parameters, const View& output) {
  if (node.op == Op::conv) return make_convolution<wp::Conv<float, wp::nhwc>>(node, parameters, output);
  if (node.transposed) return make_convolution<wp::TransposedConv<float, wp::nhwc>>(node, parameters, output);
  const wp::Pool<float, wp::nhwc> pool({.kind = wp::PoolKind::max,
                                        .kernel = node.kernel,
                                        .stride = node.stride,
                                        .padding = node.padding,
                                        .dilation = node.dilation});
  reserve(pool.workspace_bytes(node.input, executor_.workers()));
  const View input = tensors_[node.sources[0]];
  return {[=, executor = executor_](std::span<std::byte> workspace, wp::PhaseTimes*) {
            pool(input, output, {.executor = executor, .workspace = workspace});
          },
          pool.describe(node.input)};
}

void Runner::build(std::size_t i, std::span<const float> parameters) {
  const Node& node = (*graph_)[i];
  try {
    if (node.computes()) steps_[i] = make_step(node, parameters, tensors_[i]);
  } catch (const wp::Error& error) {
    throw std::runtime_error("the row with id " + node.id + ": " + error.what());
  }
}

Tensor Runner::sums(std::size_t i, std::span<const float> parameters) {
  Node bare = (*graph_)[i];
  bare.activation = {};
  bare.residual = bare.after = std::nullopt;
  Tensor output(bare.output);
  const Step step = make_step(bare, parameters, output);
  step.run(workspace_, nullptr);
  return output;
}

void Runner::load(wp::View<const float, wp::nchw> input) { wp::convert(input, tensors_.front(), executor_); }

void Runner::run(std::size_t i, wp::PhaseTimes* times) {
  if (steps_[i].run) steps_[i].run(workspace_, times);
}

void Runner::store(wp::View<float, wp::nchw> output) const {
  wp::convert(tensors_.back(), output, executor_);
}

}  // namespace bench::network
