// What a caller may ask of a convolution, when building it and when calling it.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "winopool/executor.hpp"
#include "winopool/view.hpp"
#include "winopool/window.hpp"

namespace winopool {

/// Made by the functions below. The default changes nothing, and every kind keeps a NaN.
struct Activation {
  enum class Kind { clamp, slope, sigmoid, tanh, silu, hard_swish, gelu };

  Kind kind = Kind::clamp;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  std::vector<float> slopes = {};  ///< of negative values: one for all channels, or one for each

  bool operator==(const Activation&) const = default;
};

inline Activation relu() { return {.low = 0}; }
inline Activation clamp(float low, float high) { return {.low = low, .high = high}; }
inline Activation leaky_relu(float slope = 0.01F) {
  return {.kind = Activation::Kind::slope, .slopes = {slope}};
}
inline Activation prelu(std::span<const float> slopes) {
  return {.kind = Activation::Kind::slope, .slopes = {slopes.begin(), slopes.end()}};
}
inline Activation sigmoid() { return {.kind = Activation::Kind::sigmoid}; }
inline Activation tanh() { return {.kind = Activation::Kind::tanh}; }
inline Activation silu() { return {.kind = Activation::Kind::silu}; }
inline Activation hard_swish() { return {.kind = Activation::Kind::hard_swish}; }
/// The exact form, x * P(normal < x).
inline Activation gelu() { return {.kind = Activation::Kind::gelu}; }

enum class Algorithm { automatic, winograd, direct };

/// What lies outside the input, as in PyTorch: zeros, its mirror image without the edge, its edge, or its far
/// side.
enum class PaddingMode { zeros, reflect, replicate, circular };

constexpr std::string_view to_string(PaddingMode mode) {
  switch (mode) {
    case PaddingMode::zeros: return "zeros";
    case PaddingMode::reflect: return "reflect";
    case PaddingMode::replicate: return "replicate";
    case PaddingMode::circular: return "circular";
  }
  return {};
}

struct ConvOptions {
  Extents stride = 1;
  Padding padding = {};
  PaddingMode padding_mode = PaddingMode::zeros;
  /// Only for a transposed layer: more outputs at the end of each axis.
  Extents output_padding = 0;
  Extents dilation = 1;
  Index groups = 1;
  /// Applied to the input as it is read, before padding.
  Activation input_activation = {};
  Activation activation = {};
  /// Steers the planner only: the operator takes any size. Without it, a mid-sized map is assumed.
  std::optional<Shape> typical_input = {};
  Algorithm algorithm = Algorithm::automatic;
  /// Forces Winograd with this many outputs per tile: one number, or one per axis.
  Extents tile = {};
  /// The planner picks among the plans whose packed weights fit.
  std::size_t max_packed_bytes = std::numeric_limits<std::size_t>::max();
  /// Lets a layer of f16 tensors multiply and add in f16, where the processor can. The error bound is then
  /// 3e-3.
  bool f16_arithmetic = false;
};

/// Where a call's time went. A call adds to every field.
struct PhaseTimes {
  // Seconds that the first worker spent in each phase:
  double input = 0;
  double gemm = 0;
  double output = 0;
  // The Winograd tiles of all workers, and how many of them the guard sent a slower way:
  Index tiles = 0;
  Index small_tiles = 0;
  Index direct_tiles = 0;
  // The boxes of a direct layer that multiplied every input, and those that skipped their zeros:
  Index dense_boxes = 0;
  Index sparse_boxes = 0;
  /// The boxes that 16-bit arithmetic summed. One with values out of its range is among the two above as
  /// well.
  Index narrow_boxes = 0;
};

template <class T, Layout L>
struct ConvCall {
  /// The layer reads input_activation(x * input_scale + input_shift). Each has a value for every channel, or
  /// for every channel of every image.
  std::span<const float> input_scale = {};
  std::span<const float> input_shift = {};
  /// Of the output's shape. It may be the output itself.
  View<const T, L> residual = {};
  float residual_scale = 1;
  bool residual_after_activation = false;
  bool accumulate = false;  ///< add the finished result to the output, and do not overwrite it
  Executor executor = {};
  /// At least `workspace_bytes`, of any alignment. Without it the call allocates its own.
  std::span<std::byte> workspace = {};
  PhaseTimes* times = nullptr;
};

/// Which operator a `ConvTraining` trains: `Conv` or `TransposedConv`.
enum class ConvKind { ordinary, transposed };

struct TrainingCall {
  bool accumulate = false;  ///< add the result to what is there, and do not overwrite it
  Executor executor = {};
  /// At least `workspace_bytes`, of any alignment. Without it the call allocates its own.
  std::span<std::byte> workspace = {};
  PhaseTimes* times = nullptr;
};

}  // namespace winopool
