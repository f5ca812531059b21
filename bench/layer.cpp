#include "bench/layer.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <map>

#include "bench/inputs.hpp"
#include "tools/common/format.hpp"
#include "tools/common/text.hpp"
#include "tools/common/values.hpp"
#include "winopool/window.hpp"

namespace bench {
namespace {

/// One line of a CSV file, by column name.
class Record {
 public:
  Record(const std::vector<std::string>& columns, const std::vector<std::string>& fields) {
    if (fields.size() != columns.size()) throw std::invalid_argument("it does not have one field per column");
    for (std::size_t i = 0; i < columns.size(); ++i) fields_[columns[i]] = fields[i];
  }

  [[nodiscard]] bool has(const std::string& column) const { return fields_.contains(column); }
  [[nodiscard]] const std::string& text(const std::string& column) const {
    if (!has(column)) throw std::invalid_argument("there is no column '" + column + "'");
    return fields_.at(column);
  }
  [[nodiscard]] wp::Index number(const std::string& column) const {
    return tools::to_number<wp::Index>(column, text(column));
  }
  /// From "3x5", or from "3" repeated for `rank` axes.
  [[nodiscard]] wp::Extents extents(const std::string& column, wp::Index rank = 1) const {
    return per_axis(tools::to_numbers<wp::Index>(column, text(column), 'x'), rank);
  }

  static wp::Extents per_axis(wp::Extents values, wp::Index rank) {
    if (values.size() == 1)
      while (values.size() < rank) values.push_back(values[0]);
    return values;
  }

 private:
  std::map<std::string, std::string> fields_;
};

Layer to_layer(const Record& record) {
  const bool is_conv = !record.has("kind");
  const wp::Shape input{record.number("batch"), record.number("channels"), record.extents("size")};
  const wp::Index rank = input.rank();
  Layer layer{.group = record.text("group"),
              .name = record.text("name"),
              .input = input,
              .output = {input.batch, is_conv ? record.number("filters") : input.channels},
              .kernel = record.extents("kernel", rank),
              .stride = record.extents("stride", rank),
              .padding = record.extents("padding", rank),
              .dilation = is_conv ? record.extents("dilation", rank) : Record::per_axis(1, rank),
              .groups = is_conv ? record.number("groups") : 1,
              .pool_kind = is_conv ? "" : record.text("kind")};
  if (layer.groups < 1 || input.channels % layer.groups != 0 || layer.output.channels % layer.groups != 0)
    throw std::invalid_argument("groups must divide both channels and filters");
  const wp::detail::Window window{layer.kernel, layer.stride, layer.padding, layer.dilation};
  wp::detail::require(wp::detail::check_shape("input", input));
  wp::detail::require(window.check(input, layer.output.channels));
  layer.output.spatial = window.output_extents(input.spatial);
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
  std::ifstream file(settings.layers);
  if (!file) throw std::runtime_error("cannot open " + settings.layers);
  std::vector<std::string> columns;
  std::vector<Layer> layers;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    std::erase(line, '\r');
    if (line.empty()) continue;
    if (columns.empty()) {
      columns = tools::split(line, ',');
      continue;
    }
    try {
      Layer layer = to_layer(Record(columns, tools::split(line, ',')));
      if (is_selected(layer, settings)) layers.push_back(std::move(layer));
    } catch (const std::invalid_argument& error) {
      throw std::runtime_error(settings.layers + ", line " + std::to_string(number) + ": " + error.what());
    }
  }
  if (layers.empty()) throw std::runtime_error("no layer of " + settings.layers + " is selected");
  return layers;
}

Operands random_operands(const Layer& layer, const Settings& settings) {
  Operands operands;
  if (layer.is_conv()) {
    const float unit_outputs = 1 / std::sqrt(static_cast<float>(layer.terms()));
    operands.weights = tools::normal_values(layer.output.channels * layer.terms(), 2, unit_outputs);
    operands.bias = tools::normal_values(layer.output.channels, 3, 0.1F);
  }
  if (settings.training) operands.gradient = tools::normal_values(layer.output.size(), 5);
  tools::with_element(settings.dtype, [&]<class T>() {
    const auto largest = static_cast<float>(std::numeric_limits<T>::max());
    operands.input = make_input(settings.input, layer.input, settings.layout == "nhwc", largest);
    for (auto* values : {&operands.input, &operands.weights, &operands.bias, &operands.gradient})
      for (float& value : *values) value = static_cast<float>(T(value));
  });
  return operands;
}

}  // namespace bench
