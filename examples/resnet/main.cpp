// Classifies an image with a ResNet, and prints the likeliest classes and the time of each layer.
#include <cstdio>
#include <numeric>

#include "examples/program/files.hpp"
#include "examples/program/npy.hpp"
#include "examples/resnet/flags.hpp"
#include "examples/resnet/network.hpp"
#include "examples/resnet/photo.hpp"
#include "tools/common/text.hpp"
#include "tools/common/timing.hpp"
#include "tools/common/values.hpp"

namespace resnet {
namespace {

/// Returns `parse(the file's bytes)`, and names the file in any error about it.
template <class Parse>
auto load(const std::string& path, const Parse& parse) try {
  return parse(program::read_file(path));
} catch (const std::runtime_error& error) {
  throw std::runtime_error("cannot read " + path + ": " + error.what());
}

npy::Array parse_input(const std::string& file) {
  if (!file.starts_with("\x93NUMPY")) return {{1, 3, crop_size, crop_size}, prepare_photo(file)};
  npy::Array array = npy::parse(file);
  if (array.shape.size() != 4 || array.shape[0] != 1 || array.shape[1] != 3 || array.values.empty())
    throw std::runtime_error("its shape must be (1, 3, height, width)");
  return array;
}

std::vector<std::string> parse_labels(std::string text, std::size_t classes) {
  std::erase(text, '\r');
  text.erase(text.find_last_not_of('\n') + 1);
  std::vector<std::string> labels = tools::split(text, '\n');
  if (labels.size() != classes)
    throw std::runtime_error("it has " + std::to_string(labels.size()) + " lines, but the model has " +
                             std::to_string(classes) + " classes");
  return labels;
}

/// Runs the network `repeat` times. Returns the median milliseconds of each layer, and then of a whole run.
std::vector<double> run(const std::vector<Layer>& layers, int repeat) {
  std::vector<std::vector<double>> samples(layers.size() + 1);
  for (int pass = 0; pass < repeat; ++pass) {
    samples.back().push_back(tools::milliseconds([&] {
      for (std::size_t i = 0; i < layers.size(); ++i)
        samples[i].push_back(tools::milliseconds(layers[i].run));
    }));
  }
  std::vector<double> medians(samples.size());
  std::ranges::transform(samples, medians.begin(), tools::median);
  return medians;
}

void print_times(const std::vector<Layer>& layers, const std::vector<double>& times) {
  for (std::size_t i = 0; i < layers.size(); ++i)
    std::printf("%-20s %8.3f ms  %s\n", layers[i].name.c_str(), times[i], layers[i].plan.c_str());
  std::printf("%-20s %8.3f ms\n\n", "total", times.back());
}

void print_top_five(const std::vector<float>& logits, const std::vector<std::string>& labels) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t i) { return logits[i]; });
  const auto odds = [&](float logit) { return std::exp(logit - logits[order[0]]); };
  const double total = std::transform_reduce(logits.begin(), logits.end(), 0.0, std::plus(), odds);
  for (const std::size_t i : std::span(order).first(std::min<std::size_t>(5, order.size())))
    std::printf("%6.2f%%  class %-4zu %s\n", 100 * odds(logits[i]) / total, i,
                labels.empty() ? "" : labels[i].c_str());
}

template <class T>
void classify(const Flags& flags) {
  const npy::Array input = load(flags.image, parse_input);
  const wp::Shape shape{.channels = 3, .spatial = {input.shape[2], input.shape[3]}};
  Network<T> network = load(flags.model, [&](const std::string& file) {
    return Network<T>(Checkpoint(safetensors::parse(file)), shape, flags.threads);
  });
  std::vector<std::string> labels;
  if (!flags.labels.empty())
    labels =
        load(flags.labels, [&](const std::string& text) { return parse_labels(text, network.classes()); });

  network.set_input(tools::to_tensor<float, wp::nchw>(input.values, shape));
  const std::vector<double> times = run(network.layers(), flags.repeat);
  const std::vector<float> logits = network.logits();
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    throw std::runtime_error("the logits are not finite: the model or the input holds a NaN, or overflows " +
                             flags.dtype);

  program::Outputs outputs;
  if (!flags.save_input.empty()) outputs.add(flags.save_input, npy::serialise(input));
  if (!flags.save_logits.empty())
    outputs.add(flags.save_logits, npy::serialise({{1, logits.size()}, logits}));
  outputs.commit();

  print_times(network.layers(), times);
  print_top_five(logits, labels);
}

}  // namespace
}  // namespace resnet

int main(int argc, char** argv) try {
  const resnet::Flags flags = resnet::parse_flags(argc, argv);
  tools::with_element(flags.dtype, [&]<class T>() { resnet::classify<T>(flags); });
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "resnet: %s\n", error.what());
  return 1;
}
