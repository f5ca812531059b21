// Which memory holds each node's output. A concatenation is one tensor, and its parts are views of it.
#pragma once

#include <vector>

#include "bench/network/graph.hpp"

namespace bench::network {

struct Place {
  std::size_t whole = 0;  ///< the outermost concatenation that holds the node, or else the node itself
  wp::Index first_channel = 0;
  std::size_t buffer = 0;
};

struct BufferPlan {
  std::vector<Place> places;     ///< of each node
  std::vector<wp::Index> sizes;  ///< of each buffer, in elements
};

/// A tensor takes over what it is added to, if nothing else needs that. Otherwise it takes the buffer that
/// was freed last, which is the likeliest to be in cache.
BufferPlan plan_buffers(const Graph& graph);

}  // namespace bench::network
