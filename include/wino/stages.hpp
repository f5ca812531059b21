// Winograd convolution one stage at a time, for callers with their own scheduler and memory.
#pragma once

#include <optional>
#include <span>

#include "wino/conv.hpp"

namespace winopool::inline WINOPOOL_ISA {

/// One layer on one input shape. It holds sizes only, allocates nothing once built, and starts no thread.
///
///   weights = transform_weights(...)             once
///   transform_input(weights, x, workspace)       over any ranges of blocks()
///   multiply(weights, workspace)                 over any ranges of gemms()
///   transform_output(weights, x, y, workspace)   over any ranges of blocks()
///
/// Disjoint ranges of a stage may run at once. Block b owns the `gemms_per_block()` GEMMs that start at
/// b * gemms_per_block(), and its stages depend on no other block.
template <class T, Layout L>
class ConvStages {
  static_assert(is_element<T>, "winopool: the element type must be float, wp::f16 or wp::bf16");

 public:
  /// `ConvCall`'s post-ops.
  struct Residual {
    View<const T, L> tensor = {};
    float scale = 1;
    bool after_activation = false;
  };

  ConvStages(const FilterShape& filters, const Shape& input, const ConvOptions& options = {})
      : input_(input), planned_(plan(filters, input, options)) {}

  /// Why the constructor would throw, if it would.
  [[nodiscard]] static Refusal check(const FilterShape& filters, const Shape& input,
                                     const ConvOptions& options = {}) {
    if (options.algorithm == Algorithm::direct) return "algorithm is direct, but only winograd has stages";
    if (auto refusal = detail::check_layer(filters, options)) return refusal;
    if (auto refusal = detail::Layer(filters, options).check_input("input", input)) return refusal;
    return detail::choose_plan(filters, forced(options, input), L).refusal;
  }

  [[nodiscard]] Shape output_shape() const { return planned_.layer.output_shape(input_); }
  /// Both kinds of storage may have any alignment.
  [[nodiscard]] std::size_t packed_bytes() const { return planned_.packed_bytes(); }
  [[nodiscard]] std::size_t workspace_bytes() const {
    return detail::Scratch::bytes(sizes_.block_bytes, blocks());
  }
  [[nodiscard]] Index blocks() const { return sizes_.blocks; }
  [[nodiscard]] Index gemms_per_block() const { return sizes_.tile.points(); }
  [[nodiscard]] Index gemms() const { return blocks() * gemms_per_block(); }

  /// Why `transform_weights` would throw, if it would.
  [[nodiscard]] Refusal check(const AnyFilters& filters, const Values& bias,
                              std::span<std::byte> storage) const {
    const detail::Layer& layer = planned_.layer;
    const FilterShape planned{layer.all_outputs(), layer.inputs, layer.window.kernel, filters.shape.order};
    if (filters.shape != planned)
      return detail::concat("filters are ", filters.shape, ", but must be ", planned);
    if (storage.size() < packed_bytes())
      return detail::concat("storage has ", storage.size(), " bytes, but the packed weights need ",
                            packed_bytes());
    if (auto refusal = detail::check_values(filters, bias, filters.shape.outputs)) return refusal;
    return detail::check_disjoint({{"storage", storage}},
                                  {{"filters", filters.values.bytes(filters.shape.size())},
                                   {"bias", bias.bytes(filters.shape.outputs)}});
  }

  /// Why a stage would throw for these weights and this workspace, if it would.
  [[nodiscard]] Refusal check(const PackedWeights& weights, std::span<std::byte> workspace) const {
    if (!weights.planned.packs_as(planned_)) return "the weights were packed for another layer or tile";
    if (workspace.size() < workspace_bytes())
      return detail::concat("workspace has ", workspace.size(), " bytes, but the stages need ",
                            workspace_bytes());
    return detail::check_disjoint({{"workspace", workspace}}, {{"the packed weights", weights.bytes()}});
  }

  /// Why `transform_output`, or either earlier stage, would throw for these arguments, if it would.
  [[nodiscard]] Refusal check(const PackedWeights& weights, View<const T, L> input, View<T, L> output,
                              std::span<std::byte> workspace, const Residual& residual = {}) const {
    if (auto refusal = check_input(weights, input, workspace)) return refusal;
    return weights.check_call(input, output, {.residual = residual.tensor, .workspace = workspace});
  }

  /// The result points into `storage`. `Conv` can borrow it too.
  [[nodiscard]] PackedWeights transform_weights(const AnyFilters& filters, const Values& bias,
                                                std::span<std::byte> storage) const {
    detail::require(check(filters, bias, storage));
    return {planned_, filters, bias, storage.data()};
  }

  void transform_input(const PackedWeights& weights, View<const T, L> input, std::span<std::byte> workspace,
                       std::optional<Range> some_blocks = {}) const {
    detail::require(check_input(weights, input, workspace));
    const detail::Job job = planned_.job(weights.weights, input_, L);
    const detail::TensorReader<T, L> reader(input, {job});
    for_each_block(weights, workspace, within("blocks", some_blocks, blocks()),
                   [&](const detail::GuardedBlock& block, Index) { block.transform_inputs(reader); });
  }

  void multiply(const PackedWeights& weights, std::span<std::byte> workspace,
                std::optional<Range> some_gemms = {}) const {
    detail::require(check(weights, workspace));
    const Range range = within("gemms", some_gemms, gemms());
    const Index points = gemms_per_block();
    for_each_block(weights, workspace, {range.begin / points, detail::ceil_div(range.end, points)},
                   [&](const detail::GuardedBlock& block, Index number) {
                     const Range own = detail::overlap(
                         {range.begin - number * points, range.end - number * points}, {0, points});
                     if (own.size() > 0) block.multiply_at(own, {0, planned_.layer.outputs});
                   });
  }

  /// It takes the input again, because tiles with a wild pixel are computed anew from it.
  void transform_output(const PackedWeights& weights, View<const T, L> input, View<T, L> output,
                        std::span<std::byte> workspace, std::optional<Range> some_blocks = {},
                        const Residual& residual = {}) const {
    detail::require(check(weights, input, output, workspace, residual));
    const detail::Job job = planned_.job(weights.weights, input_, L);
    const detail::TensorReader<T, L> reader(input, {job});
    const detail::TensorWriter<T, L> writer(output, weights.post_ops(),
                                            {.residual = residual.tensor,
                                             .residual_scale = residual.scale,
                                             .residual_after_activation = residual.after_activation});
    for_each_block(weights, workspace, within("blocks", some_blocks, blocks()),
                   [&](const detail::GuardedBlock& block, Index) {
                     block.transform_outputs(reader, writer, {0, planned_.layer.outputs});
                   });
  }

 private:
  static constexpr auto kept_apart = detail::BlockMemory::Products::kept_apart;

  struct Sizes {
    detail::Tile tile;
    Index blocks = 0;
    Index block_bytes = 0;
  };

  static ConvOptions forced(ConvOptions options, const Shape& input) {
    options.algorithm = Algorithm::winograd;
    if (!options.typical_input) options.typical_input = input;
    return options;
  }

  static detail::PlannedLayer plan(const FilterShape& filters, const Shape& input,
                                   const ConvOptions& options) {
    detail::require(check(filters, input, options));
    return detail::PlannedLayer::choose(filters, forced(options, input), L);
  }

  [[nodiscard]] Sizes measure() const {
    const detail::Weights weights(planned_.layer, planned_.plan);
    const detail::Job job = planned_.job(weights, input_, L);
    const detail::Tile tile = job.plan.tile.value_or(detail::Tile{});
    if (input_.batch == 0) return {tile};
    const detail::WinogradDriver driver(job, 1);
    return {tile, driver.blocks(), driver.scratch_bytes(kept_apart)};
  }

  [[nodiscard]] Refusal check_input(const PackedWeights& weights, View<const T, L> input,
                                    std::span<std::byte> workspace) const {
    if (auto refusal = check(weights, workspace)) return refusal;
    if (auto refusal = detail::check_view("input", input, input_)) return refusal;
    return detail::check_disjoint({{"workspace", workspace}}, {{"input", input}});
  }

  static Range within(std::string_view name, std::optional<Range> given, Index count) {
    const Range range = given.value_or(Range{0, count});
    if (range.begin < 0 || range.begin > range.end || range.end > count)
      detail::fail(
          detail::concat(name, " ", range.begin, " to ", range.end, " do not lie within 0 to ", count));
    return range;
  }

  template <class Function>
  void for_each_block(const PackedWeights& weights, std::span<std::byte> workspace, Range range,
                      const Function& function) const {
    if (range.size() == 0) return;
    const detail::Job job = planned_.job(weights.weights, input_, L);
    const detail::WinogradDriver driver(job, 1);
    const detail::Scratch scratch(workspace, sizes_.block_bytes, blocks());
    for (Index number = range.begin; number < range.end; ++number) {
      detail::Arena arena(scratch[number]);
      const detail::GuardedMemory memory = driver.memory(arena, kept_apart);
      function(driver.block(number, memory), number);
    }
  }

  Shape input_;
  detail::PlannedLayer planned_;
  Sizes sizes_ = measure();
};

}  // namespace winopool::inline WINOPOOL_ISA
