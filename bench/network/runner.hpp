// Runs a graph on the library's public API, in NHWC f32.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "bench/network/buffers.hpp"
#include "winopool/tensor.hpp"

namespace bench::network {

using Tensor = wp::Tensor<float, wp::nhwc>;
using View = wp::View<float, wp::nhwc>;

/// How the layers are built.
struct Building {
  bool hints = true;     ///< whether each is told the size of its input
  bool compact = false;  ///< whether each is capped at 1.1 times the packed weights of its direct plan
};

class Runner {
 public:
  /// A built operator, bound to its tensors.
  struct Step {
    std::function<void(std::span<std::byte> workspace, wp::PhaseTimes*)> run = {};
    std::string plan = {};
    std::size_t packed_bytes = 0;
  };

  /// Allocates the tensors.
  Runner(const Graph& graph, int threads, Building building = {});

  /// Builds node `i`, from the weights and biases of the whole network.
  void build(std::size_t i, std::span<const float> parameters);
  /// The bare sums of node `i` on its present input: no residual and no activation of the output.
  [[nodiscard]] Tensor sums(std::size_t i, std::span<const float> parameters);

  void load(wp::View<const float, wp::nchw> input);
  void run(std::size_t i, wp::PhaseTimes* times = nullptr);
  void store(wp::View<float, wp::nchw> output) const;

  [[nodiscard]] const Step& step(std::size_t i) const { return steps_[i]; }
  /// Holds node `i`'s output until its last use.
  [[nodiscard]] const View& tensor(std::size_t i) const { return tensors_[i]; }

 private:
  [[nodiscard]] Step make_step(const Node& node, std::span<const float> parameters, const View& output);
  template <class Operator>
  [[nodiscard]] Step make_convolution(const Node& node, std::span<const float> parameters,
                                      const View& output);
  void reserve(std::size_t workspace_bytes);

  const Graph* graph_;
  wp::Executor executor_;
  Building building_;
  std::vector<Tensor> buffers_;
  std::vector<View> tensors_;
  std::vector<Step> steps_;
  std::vector<std::byte> workspace_;
};

}  // namespace bench::network
