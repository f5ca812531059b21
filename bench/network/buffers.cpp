#include "bench/network/buffers.hpp"

#include <algorithm>
#include <utility>

namespace bench::network {
namespace {

class Planner {
 public:
  explicit Planner(const Graph& graph)
      : graph_(&graph), places_(graph.size()), last_use_(graph.size()), buffer_of_(graph.size()) {
    for (std::size_t i = graph.size(); i-- > 0;) {
      places_[i] = graph[i].part_of ? places_[*graph[i].part_of] : Place{.whole = i};
      places_[i].first_channel += graph[i].first_channel;
    }
    for (std::size_t i = 0; i < graph.size(); ++i)
      for (const std::size_t tensor : tensors_of(i)) last_use_[tensor] = i;
  }

  BufferPlan plan() {
    for (std::size_t i = 0; i < graph_->size(); ++i) {
      if (!buffer_of_[whole(i)]) allocate(i);
      places_[i].buffer = *buffer_of_[whole(i)];
      for (const std::size_t tensor : tensors_of(i))
        if (last_use_[tensor] == i && buffer_of_[tensor]) free_.push_back(release(tensor));
    }
    return {places_, sizes_};
  }

 private:
  [[nodiscard]] std::size_t whole(std::size_t node) const { return places_[node].whole; }

  /// The whole tensors that node `i` reads or writes.
  [[nodiscard]] std::vector<std::size_t> tensors_of(std::size_t i) const {
    const Node& node = (*graph_)[i];
    std::vector<std::size_t> tensors{whole(i)};
    for (const std::size_t source : node.sources) tensors.push_back(whole(source));
    for (const auto& addend : {node.residual, node.after})
      if (addend) tensors.push_back(whole(*addend));
    return tensors;
  }

  /// The addend that node `i` can overwrite: a whole tensor that it reads once, and no later node reads.
  [[nodiscard]] std::optional<std::size_t> spent_addend(std::size_t i) const {
    const Node& node = (*graph_)[i];
    const std::optional<std::size_t> addend = node.after ? node.after : node.residual;
    if (!addend || whole(i) != i || whole(*addend) != *addend || last_use_[*addend] != i) return {};
    return std::ranges::count(tensors_of(i), *addend) == 1 ? addend : std::nullopt;
  }

  void allocate(std::size_t i) {
    if (const auto addend = spent_addend(i)) free_.push_back(release(*addend));
    if (free_.empty()) {
      free_.push_back(sizes_.size());
      sizes_.push_back(0);
    }
    const std::size_t buffer = free_.back();
    free_.pop_back();
    buffer_of_[whole(i)] = buffer;
    sizes_[buffer] = std::max(sizes_[buffer], (*graph_)[whole(i)].output.size());
  }

  std::size_t release(std::size_t tensor) { return std::exchange(buffer_of_[tensor], std::nullopt).value(); }

  const Graph* graph_;
  std::vector<Place> places_;
  std::vector<std::size_t> last_use_;
  std::vector<std::optional<std::size_t>> buffer_of_;  ///< of the tensors that are alive
  std::vector<std::size_t> free_;
  std::vector<wp::Index> sizes_;
};

}  // namespace

BufferPlan plan_buffers(const Graph& graph) { return Planner(graph).plan(); }

}  // namespace bench::network
