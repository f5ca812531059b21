#include "bench/layer.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "bench/inputs.hpp"
#include "bench/output_shape.hpp"
#include "bench/table.hpp"
#include "tools/common/format.hpp"
#include "tools/common/names.hpp"
#include "tools/common/values.hpp"

namespace bench {
namespace {

Layer to_layer(const Record& record, const Settings& settings) {
  const bool is_conv = !record.has("kind");
  Layer layer{{}, record.text("group"), record.text("name"), is_conv ? "" : record.text("kind")};
  if (!is_conv) tools::to_pool_kind(layer.pool_kind);
  layer.input = {record.number("batch"), record.number("channels"), record.extents("size")};
  if (settings.batch > 0) layer.input.batch = settings.batch;
  const wp::Index rank = layer.input.rank();
  layer.kernel = record.extents("kernel", rank);
  layer.stride = record.extents("stride", rank);
  layer.padding = record.extents("padding", rank);
  layer.dilation = is_conv ? record.extents("dilation", rank) : per_axis(1, rank);
  layer.output_padding = record.extents_or("output_padding", 0, rank);
  layer.groups = is_conv ? record.number("groups") : 1;
  layer.transposed = is_conv && record.gives("op") &&
                     tools::choose<bool>("op", record.text("op"), {{"conv", false}, {"transposed", true}});
  derive_output(layer, is_conv ? record.number("filters") : layer.input.channels);
  return layer;
}

bool is_selected(const Layer& layer, const Settings& settings) {
  const auto allows = [](const std::vector<std::string>& list, const std::string& item) {
    return list.empty() || std::ranges::any_of(list, [&](const std::string& pattern) {
             return fnmatch(pattern.c_str(), item.c_str(), 0) == 0;
           });
  };
  return allows(settings.groups, layer.group) && allows(settings.names, layer.name);
}

}  // namespace

std::vector<Layer> read_layers(const Settings& settings) {
  std::vector<Layer> layers;
  read_table(settings.layers, [&](const Record& record) {
    Layer layer = to_layer(record, settings);
    const bool is_repeat = settings.batch > 0 && std::ranges::any_of(layers, [&](const Layer& earlier) {
                             return layer.repeats(earlier);
                           });
    if (is_selected(layer, settings) && !is_repeat) layers.push_back(std::move(layer));
  });
  if (layers.empty()) throw std::runtime_error("no layer of " + settings.layers + " is selected");
  return layers;
}

Operands random_operands(const Layer& layer, const Settings& settings) {
  Operands operands;
  if (layer.is_conv()) {
    const float unit_outputs = 1 / std::sqrt(static_cast<float>(layer.terms()));
    operands.weights = tools::normal_values(layer.weight_count(), 2, unit_outputs);
    operands.bias = tools::normal_values(layer.output.channels, 3, 0.1F);
    operands.scale = tools::normal_values(layer.input.channels, 6, 0.1F);
    for (float& scale : operands.scale) scale += 1;
    operands.shift = tools::normal_values(layer.input.channels, 7, 0.1F);
  }
  if (settings.training)
    operands.gradient = make_gradient(settings.gradient, layer.output, settings.layout == "nhwc");
  tools::with_element(settings.dtype, [&]<class T>() {
    const auto largest = static_cast<float>(std::numeric_limits<T>::max());
    operands.input = make_input(settings.input, layer.input, settings.layout == "nhwc", largest);
    for (auto* values : {&operands.input, &operands.weights, &operands.bias, &operands.gradient})
      for (float& value : *values) value = static_cast<float>(T(value));
  });
  return operands;
}

}  // namespace bench
