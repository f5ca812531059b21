// The layout of the packed weights: everything that a call needs of the filters, the bias and the activation.
#pragma once

#include "wino/gemm/panels.hpp"
#include "wino/plan/plan.hpp"
#include "winopool/detail/memory.hpp"
#include "winopool/simd/narrow.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// What the guard's second vote knows of one group's filters. Arrays run over the rows of a point's matrix.
struct FilterProfile {
  float* scales;       ///< the channel's weight in the first vote
  float* zero_taps;    ///< 1 if some filter reads the channel through only some of its taps, and otherwise 0
  float* least_share;  ///< the least and the most of the row's entries in `shares`
  float* most_share;
  /// A packed matrix: how much of each filter's squared weights lies on each scaled channel. Compact weights
  /// have none.
  float* shares;
};

/// What the guard knows of one group's filters as a whole.
struct GuardLimits {
  /// For weights that are not finite, or nearly so: no tile is small enough.
  static constexpr float no_size = -1;

  float size;  ///< above which a pixel could overflow
  float largest_weight;
  bool zero_taps;
};

/// Whether a direct layer is a few dot products for each pixel. Their sums never restart, so they must be
/// short.
inline bool takes_dots(const Layer& layer) {
  constexpr Index most_terms = 1 << 14;  // in a lane
  return layer.groups == 1 && 4 * layer.outputs <= lanes && layer.inputs >= lanes &&
         layer.taps() * layer.inputs <= most_terms * lanes;
}

constexpr Narrow narrow_of(Precision arithmetic) {
  return arithmetic == Precision::f16 ? narrow_f16 : arithmetic == Precision::bf16 ? narrow_bf16 : Narrow{};
}

/// The most terms that are added in f16 before their sum moves into f32. They leave an error of 2.4e-3.
inline constexpr Index f16_terms = 256;

/// Whether a direct layer can multiply in 16 bits. A depthwise one must read its tensor where it lies.
inline bool can_be_narrow(const Layer& layer, Layout layout) {
  if (narrow_of(layer.precisions.arithmetic).gain == 0 || layer.input_activation != Activation{} ||
      takes_dots(layer))
    return false;
  return !layer.depthwise() || (layer.precisions.arithmetic == Precision::f16 && layout == nhwc &&
                                layer.groups % (has_masks ? 2 : 2 * lanes) == 0 &&
                                layer.padding_mode == PaddingMode::zeros && layer.taps() <= f16_terms);
}

/// What 16-bit arithmetic knows of its weights.
struct NarrowWeights {
  Index interleave = 1;     ///< terms of a column that lie together in `direct`
  float* scales = nullptr;  ///< for f16: each filter is kept divided by a power of two
  // As f16, with two channels in each word:
  float* scale_pairs = nullptr;
  float* bias_pairs = nullptr;
  float* filter_pairs = nullptr;  ///< of a depthwise layer
  /// The sizes, as bits, between which inputs are safe. Packing sets these and the rest.
  std::uint16_t least = 0;
  std::uint16_t most = 0;
  bool usable = false;
  bool finishes_in_f16 = false;  ///< whether the scales and the bias fit f16
};

/// Where each part lies. Without memory, only `bytes` and the shapes have meaning.
struct Weights {
  Panels direct_panels;   ///< rows by tap, then input. All groups of a depthwise layer share one matrix.
  Panels point_panels{};  ///< rows by piece, then input
  Index points = 0;       ///< that are packed
  float* bias;
  float* slopes;
  float* input_slopes;
  Precision precision;
  std::byte* direct;  ///< the filters: a matrix per group. Winograd keeps them for the tiles that the guard
                      ///< turns away.
  float* dots = nullptr;             ///< the filters, each in one run, if the layer `takes_dots`
  float* transformed = nullptr;      ///< a matrix per group and point, unless the plan is compact
  float* channel_weights = nullptr;  ///< the guard's, per input channel
  float* profiles = nullptr;         ///< the guard's, per group
  GuardLimits* limits = nullptr;     ///< the same
  NarrowWeights narrow = {};
  Index bytes;
  bool compact;
  bool finite = true;  ///< whether every weight is, so that a zero times any is 0. Packing sets it.

  Weights(const Layer& layer, const Plan& plan, std::byte* memory = nullptr)
      : direct_panels{layer.taps() * layer.inputs, layer.depthwise() ? layer.groups : layer.outputs},
        precision(layer.depthwise() ? Precision::f32  // whose kernel takes no source
                  : plan.narrow     ? layer.precisions.arithmetic
                                    : layer.precisions.filters),
        compact(plan.compact) {
    Arena arena(memory);
    if (plan.narrow && !layer.depthwise()) {
      direct_panels.depth = round_up(direct_panels.depth, narrow_of(precision).terms);
      narrow.interleave = narrow_of(precision).interleave;
    }
    bias = arena.take<float>(layer.all_outputs() + lanes);
    slopes = arena.take<float>(layer.all_outputs() + lanes);
    input_slopes = arena.take<float>(layer.input_activation.slopes.empty() ? 0 : layer.all_inputs() + lanes);
    direct = arena.take<std::byte>((direct_size(layer) + lanes) * element_bytes());
    if (takes_dots(layer)) dots = arena.take<float>(layer.outputs * direct_panels.depth);
    if (plan.narrow && layer.precisions.arithmetic == Precision::f16) {
      narrow.scales = arena.take<float>(layer.all_outputs() + panel_width + lanes);
      narrow.scale_pairs = arena.take<float>(layer.all_outputs() / 2 + lanes);
      narrow.bias_pairs = arena.take<float>(layer.all_outputs() / 2 + lanes);
      narrow.filter_pairs = arena.take<float>(layer.depthwise() ? pair_panels().size() + lanes : 0);
    }
    if (plan.tile) {
      point_panels = {plan.tile->pieces() * layer.inputs, layer.outputs};
      points = compact ? 0 : plan.tile->points();
      transformed = arena.take<float>(layer.groups * points * point_panels.size());
      channel_weights = arena.take<float>(layer.all_inputs() + lanes);
      profiles = arena.take<float>(layer.groups * profile_size());
      limits = arena.take<GuardLimits>(layer.groups);
    }
    bytes = arena.used();
  }

  [[nodiscard]] Index element_bytes() const { return precision == Precision::f32 ? 4 : 2; }
  [[nodiscard]] Index direct_size(const Layer& layer) const {
    return layer.all_outputs() / direct_panels.columns * direct_panels.size();
  }

  /// The shape of a depthwise layer's filters in `narrow.filter_pairs`.
  [[nodiscard]] Panels pair_panels() const { return {direct_panels.depth, direct_panels.columns / 2}; }

  /// A transposed layer's bias and slopes repeat, for a kernel whose columns run on into the next phase.
  static Index post_op_floats(const Layer& layer) {
    return layer.all_outputs() + std::max(slice_width, skipping_width) + lanes;
  }
  static std::size_t post_op_bytes(const Layer& layer) {
    return 2 * to_size(post_op_floats(layer)) * sizeof(float);
  }

  /// In storage of any alignment.
  [[nodiscard]] std::size_t storage_bytes() const { return to_size(bytes + cache_line); }
  template <Element T = float>
  [[nodiscard]] T* direct_matrix(Index group) const {
    return reinterpret_cast<T*>(direct) + group * direct_panels.size();
  }
  /// Calls `function` with a group's filters, in the type that they are kept in.
  template <class Function>
  void visit_direct(Index group, const Function& function) const {
    if (precision == Precision::f32) return function(direct_matrix(group));
    precision == Precision::f16 ? function(direct_matrix<f16>(group)) : function(direct_matrix<bf16>(group));
  }
  [[nodiscard]] float* point_matrix(Index group, Index point) const {
    return transformed + (group * points + point) * point_panels.size();
  }
  [[nodiscard]] FilterProfile profile(Index group) const {
    float* const first = profiles + group * profile_size();
    const Index step = round_up(point_panels.depth, packet_lanes);
    return {first, first + step, first + 2 * step, first + 3 * step, compact ? nullptr : first + 4 * step};
  }

 private:
  [[nodiscard]] Index profile_size() const {
    return 4 * round_up(point_panels.depth, packet_lanes) + (compact ? 0 : point_panels.size());
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
