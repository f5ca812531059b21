// The things that get timed. Each is set up in full, and owns its buffers.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "bench/layer.hpp"

namespace bench {

struct Contender {
  std::string plan;
  std::function<void()> run;
  /// What the last run wrote, in the layout's order. In training, the gradients follow the output: the
  /// input's, then a convolution's of its weights and bias.
  std::function<std::vector<float>()> output = {};
};

/// Milliseconds that the first worker spends in each phase of a convolution.
struct Phases {
  double input = 0;
  double gemm = 0;
  double output = 0;
  double fell_back = 0;  ///< the share of the tiles that the guard turned away
};

struct OurConv : Contender {
  std::function<Phases()> run_by_phase;
  /// Builds the operator anew, and drops it.
  std::function<void()> set_up;
  std::size_t packed_bytes = 0;
  std::span<float> input = {};  ///< the tensor that a run reads, if that is in f32
};

/// A convolution's training step.
struct OurStep : Contender {
  /// The forward pass, the input's gradient and the parameters' gradients, each alone. Each returns the share
  /// of its tiles that fell back.
  std::array<std::function<double()>, 3> products;
};

/// Both throw `wp::Error` if the settings force an algorithm or tile that does not apply.
OurConv our_conv(const Layer& layer, const Operands& operands, const Settings& settings);
OurStep our_conv_step(const Layer& layer, const Operands& operands, const Settings& settings);

Contender our_pool(const Layer& layer, const Operands& operands, const Settings& settings);

/// Reads as many bytes as the layer's input has, and writes as many as its output has.
Contender stream(const Layer& layer, const Settings& settings);

/// Copies `bytes` into newly allocated memory.
Contender fresh_copy(std::size_t bytes);

/// As in "oneDNN 3.13.4", or empty if the benchmark was built without it.
std::string onednn_version();

/// Every way worth trying in which oneDNN runs the layer. There is none for a type that it lacks here.
std::vector<Contender> onednn_ways(const Layer& layer, const Operands& operands, const Settings& settings);

}  // namespace bench
