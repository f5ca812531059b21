#include "bench/network/graph.hpp"

#include <algorithm>

#include "bench/output_shape.hpp"
#include "bench/table.hpp"
#include "tools/common/activation.hpp"
#include "tools/common/names.hpp"

namespace bench::network {
namespace {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw std::invalid_argument(wp::detail::concat(parts...));
}

Op to_op(const std::string& name) {
  using enum Op;
  return tools::choose<Op>(
      "op", name,
      {{"input", input}, {"conv", conv}, {"transposed", transposed}, {"max", max}, {"concat", concat}});
}

std::size_t find(const Graph& graph, const std::string& column, const std::string& id) {
  const auto found = std::ranges::find(graph, id, &Node::id);
  if (found == graph.end()) refuse(column, " is '", id, "', but no earlier row has that id");
  return static_cast<std::size_t>(found - graph.begin());
}

void read_window(const Record& record, Node& node) {
  const wp::Index rank = node.input.rank();
  node.kernel = record.extents("kernel", rank);
  node.stride = record.extents("stride", rank);
  node.padding = record.extents("padding", rank);
  node.dilation = record.extents_or("dilation", 1, rank);
  node.output_padding = record.extents_or("output_padding", 0, rank);
  node.groups = record.gives("groups") ? record.number("groups") : 1;
  node.transposed = node.op == Op::transposed;
  derive_output(node, node.has_weights() ? record.number("channels") : node.input.channels);
}

void read_fused_operations(const Record& record, const Graph& graph, Node& node) {
  const auto gives = [&](const std::string& column) {
    if (record.gives(column) && !node.has_weights()) refuse("only a convolution can have '", column, "'");
    return !record.text(column).empty();
  };
  const auto addend = [&](const std::string& column) {
    const std::size_t other = find(graph, column, record.text(column));
    if (graph[other].output != node.output)
      refuse(column, " has shape ", graph[other].output, ", but the output has ", node.output);
    return other;
  };
  if (gives("before")) node.before = tools::to_activation("before", record.text("before"));
  if (gives("activation")) node.activation = tools::to_activation("activation", record.text("activation"));
  if (gives("residual")) node.residual = addend("residual");
  if (gives("after")) node.after = addend("after");
}

/// Gives each source its place in `node`, which is about to join the graph.
void concatenate(Graph& graph, Node& node) {
  node.output = {node.input.batch, 0, node.input.spatial};
  for (const std::size_t source : node.sources) {
    Node& part = graph[source];
    if (part.part_of) refuse("row ", part.id, " is already part of a concatenation");
    if (part.output.spatial != node.output.spatial)
      refuse("row ", part.id, " has size ", part.output.spatial, ", but the first part has ",
             node.output.spatial);
    part.part_of = graph.size();
    part.first_channel = node.output.channels;
    node.output.channels += part.output.channels;
  }
}

Node to_node(const Record& record, Graph& graph) {
  Node node{{}, record.text("id"), to_op(record.text("op"))};
  if (node.id.empty()) refuse("id is empty");
  if (std::ranges::count(graph, node.id, &Node::id) > 0) refuse("an earlier row has id ", node.id, " too");
  if ((node.op == Op::input) != graph.empty()) refuse("the first row, and no other, must have op 'input'");
  if (node.op == Op::input) {
    node.input = node.output = {1, record.number("channels"), record.extents("kernel")};
    wp::detail::require(wp::detail::check_shape("input", node.input));
  } else {
    for (const std::string& id : tools::split(record.text("input"), '+'))
      node.sources.push_back(find(graph, "input", id));
    node.input = graph[node.sources[0]].output;
    node.first_parameter = graph.back().end_parameter();
  }
  if (node.op == Op::concat) concatenate(graph, node);
  if (node.computes()) {
    if (node.sources.size() > 1) refuse("only a concatenation can have several inputs");
    read_window(record, node);
  }
  if (record.number("channels") != node.output.channels)
    refuse("channels is ", record.number("channels"), ", but its input gives ", node.output.channels);
  read_fused_operations(record, graph, node);
  return node;
}

}  // namespace

Graph read_graph(const std::string& path) {
  Graph graph;
  read_table(path, [&](const Record& record) { graph.push_back(to_node(record, graph)); });
  if (graph.size() < 2) throw std::runtime_error(path + " has no layer");
  return graph;
}

}  // namespace bench::network
