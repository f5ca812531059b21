// A network as its table describes it: one node for each row, in the order they run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/geometry.hpp"
#include "wino/options.hpp"

namespace bench::network {

enum class Op { input, conv, transposed, max, concat };

/// It names other nodes by their place in the graph.
struct Node : Geometry {
  std::string id;
  Op op = Op::input;
  std::vector<std::size_t> sources = {};
  std::optional<std::size_t> residual = {};  ///< added before the activation
  std::optional<std::size_t> after = {};     ///< added after it
  wp::Activation before = {};
  wp::Activation activation = {};
  std::optional<std::size_t> part_of = {};  ///< the concatenation that holds this node's output
  wp::Index first_channel = 0;              ///< within that
  std::size_t first_parameter = 0;          ///< in the vector of all weights and biases

  [[nodiscard]] bool has_weights() const { return op == Op::conv || op == Op::transposed; }
  [[nodiscard]] bool computes() const { return has_weights() || op == Op::max; }
  /// Where the next node's parameters start.
  [[nodiscard]] std::size_t end_parameter() const {
    return first_parameter + static_cast<std::size_t>(has_weights() ? weight_count() + output.channels : 0);
  }
};

/// The first node is the input, and the last is the output.
using Graph = std::vector<Node>;

Graph read_graph(const std::string& path);

}  // namespace bench::network
