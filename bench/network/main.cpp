// Times a whole network, from a table of its layers.
#include <cstdio>
#include <fstream>

#include "bench/network/profile.hpp"
#include "bench/network/settings.hpp"
#include "bench/network/weights.hpp"
#include "examples/program/files.hpp"
#include "examples/program/npy.hpp"
#include "tools/common/timing.hpp"
#include "tools/common/values.hpp"

namespace bench::network {
namespace {

using Axes = std::vector<std::size_t>;
using ChannelsFirst = wp::Tensor<float, wp::nchw>;

Axes axes_of(const wp::Shape& shape) {
  Axes axes{static_cast<std::size_t>(shape.batch), static_cast<std::size_t>(shape.channels)};
  axes.insert(axes.end(), shape.spatial.begin(), shape.spatial.end());
  return axes;
}

std::string in_words(const Axes& axes) {
  std::string text;
  for (const std::size_t extent : axes) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "(" + text + ")";
}

std::vector<float> read_array(const std::string& path, const Axes& axes) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path);
  try {
    npy::Reader reader(file);
    if (reader.shape() != axes)
      throw std::runtime_error("it has shape " + in_words(reader.shape()) + ", but the table needs " +
                               in_words(axes));
    std::vector<float> values(reader.size());
    reader.read(std::span(values));
    return values;
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(path + ": " + error.what());
  }
}

void write_array(const std::string& path, const ChannelsFirst& tensor) {
  program::Outputs outputs;
  outputs.add(path, npy::serialise({axes_of(tensor.shape()), tools::to_values(tensor)}));
  outputs.commit();
}

void benchmark(const Settings& settings) {
  const Graph graph = read_graph(settings.table);
  const wp::Shape& shape = graph.front().output;
  const ChannelsFirst input =
      tools::to_tensor<float, wp::nchw>(settings.input.empty() ? tools::normal_values(shape.size(), 0)
                                                               : read_array(settings.input, axes_of(shape)),
                                        shape);
  const std::vector<float> parameters = settings.weights.empty()
                                            ? random_parameters(graph, input)
                                            : read_array(settings.weights, {graph.back().end_parameter()});
  ChannelsFirst output(graph.back().output);

  Runner runner(graph, settings.threads, {.hints = !settings.no_hints, .compact = settings.compact});
  const double setup_ms = tools::milliseconds([&] {
    for (std::size_t i = 0; i < graph.size(); ++i) runner.build(i, parameters);
  });
  const auto run = [&] {
    runner.load(input);
    for (std::size_t i = 0; i < graph.size(); ++i) runner.run(i);
    runner.store(output);
  };
  run();
  const double run_ms = tools::median_milliseconds(settings.repeat, run);

  if (!settings.output.empty()) write_array(settings.output, output);
  if (settings.layers) print_layers(graph, runner, input, settings.repeat);
  std::size_t packed_bytes = 0;
  for (std::size_t i = 0; i < graph.size(); ++i) packed_bytes += runner.step(i).packed_bytes;
  std::printf(settings.json
                  ? "{\"run_ms\": %.4f, \"setup_ms\": %.4f, \"packed_bytes\": %zu, \"weight_bytes\": %zu}\n"
                  : "%.3f ms a run, %.1f ms to build, %zu bytes packed from %zu\n",
              run_ms, setup_ms, packed_bytes, parameters.size() * sizeof(float));
}

}  // namespace
}  // namespace bench::network

int main(int argc, char** argv) {
  try {
    bench::network::benchmark(bench::network::parse_settings(argc, argv));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "network: %s\n", error.what());
    return 1;
  }
}
