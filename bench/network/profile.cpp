#include "bench/network/profile.hpp"

#include <cstdio>

#include "tools/common/timing.hpp"

namespace bench::network {
namespace {

/// Milliseconds, one for each run.
struct Samples {
  std::vector<double> total, input, gemm, output;
  wp::PhaseTimes last;
};

void time_layer(Runner& runner, std::size_t i, Samples& samples) {
  samples.last = {};
  samples.total.push_back(tools::milliseconds([&] { runner.run(i, &samples.last); }));
  samples.input.push_back(1e3 * samples.last.input);
  samples.gemm.push_back(1e3 * samples.last.gemm);
  samples.output.push_back(1e3 * samples.last.output);
}

void print_layer(const Node& node, const Samples& samples, const std::string& plan) {
  using wp::detail::concat;
  const char* op = node.op == Op::max ? "max" : node.transposed ? "transposed" : "conv";
  const std::string window =
      concat(node.kernel, " s", node.stride[0], " d", node.dilation[0], " g", node.groups);
  const double total = tools::median(samples.total);
  std::printf("%4s %-10s %11s %11s %-16s %8.3f %7.0f %7.3f %7.3f %7.3f %6td %6td %6td  %s\n", node.id.c_str(),
              op, concat(node.input.channels, ">", node.output.channels).c_str(),
              to_string(node.output.spatial).c_str(), window.c_str(), total,
              node.has_weights() ? 2e-6 * node.products() / total : 0, tools::median(samples.input),
              tools::median(samples.gemm), tools::median(samples.output), samples.last.tiles,
              samples.last.small_tiles, samples.last.direct_tiles, plan.c_str());
}

}  // namespace

void print_layers(const Graph& graph, Runner& runner, wp::View<const float, wp::nchw> input, int repeat) {
  std::vector<Samples> samples(graph.size());
  for (int round = 0; round < repeat; ++round) {
    runner.load(input);
    for (std::size_t i = 0; i < graph.size(); ++i) time_layer(runner, i, samples[i]);
  }
  std::printf("%4s %-10s %11s %11s %-16s %8s %7s %7s %7s %7s %6s %6s %6s  %s\n", "id", "op", "channels",
              "size", "window", "ms", "GFLOP/s", "input", "gemm", "output", "tiles", "small", "direct",
              "plan");
  for (std::size_t i = 0; i < graph.size(); ++i)
    if (graph[i].computes()) print_layer(graph[i], samples[i], runner.step(i).plan);
}

}  // namespace bench::network
