// A planned layer with its packed weights, and the checks on a call of it.
#pragma once

#include "wino/detail/packing.hpp"
#include "wino/io/writer.hpp"
#include "wino/plan/planner.hpp"
#include "winopool/detail/footprint.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct PlannedLayer {
  Layer layer;
  Plan plan;

  static PlannedLayer choose(const FilterShape& filters, const ConvOptions& options, Layout layout) {
    const Choice choice = choose_plan(filters, options, layout);
    require(choice.refusal);
    return {Layer(filters, options), choice.plan};
  }

  bool operator==(const PlannedLayer&) const = default;

  [[nodiscard]] std::size_t packed_bytes() const { return Weights(layer, plan.tile).storage_bytes(); }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA

namespace winopool::inline WINOPOOL_ISA {

/// A layer whose weights lie packed in storage that it does not own. It serves every element type and
/// layout. The bytes are specific to the build: they are not a format to save.
class PackedWeights {
 private:
  template <class, Layout>
  friend class Conv;
  template <class, Layout>
  friend class ConvStages;

  PackedWeights(detail::PlannedLayer planned, const AnyFilters& filters, const Values& bias,
                std::byte* storage)
      : planned_(std::move(planned)),
        weights_(planned_.layer, planned_.plan.tile, detail::align_up(storage)) {
    detail::pack(planned_.layer, planned_.plan.tile, filters, bias, weights_);
    for (Index group = 0; planned_.plan.tile && group < planned_.layer.groups; ++group)
      has_usable_group_ |= weights_.limits[group].size != detail::GuardLimits::no_size;
  }

  [[nodiscard]] detail::Job job(const Shape& input, Layout layout) const {
    return {planned_.layer, planned_.plan, weights_, input, layout};
  }
  /// The same, but direct if the guard would turn every tile away.
  [[nodiscard]] detail::Job settled_job(const Shape& input, Layout layout) const {
    detail::Job result = job(input, layout);
    if (result.plan.tile &&
        !(has_usable_group_ && stays_accurate(*result.plan.tile, result.layer.inputs, result.axes)))
      result.plan = {};
    return result;
  }
  /// What a workspace or an output must not overlap.
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {reinterpret_cast<const std::byte*>(weights_.bias), detail::to_size(weights_.bytes)};
  }
  [[nodiscard]] detail::PostOps post_ops() const {
    return {weights_.bias, weights_.slopes, planned_.layer.activation};
  }

  template <class T, Layout L>
  [[nodiscard]] Refusal check_tensors(const View<const T, L>& input, const View<T, L>& output,
                                      const View<const T, L>& residual,
                                      std::span<std::byte> workspace) const {
    if (auto refusal = planned_.layer.check_input("input", input.shape())) return refusal;
    if (auto refusal = detail::check_view("input", input)) return refusal;
    if (auto refusal = detail::check_output("output", output, planned_.layer.output_shape(input.shape())))
      return refusal;
    if (auto refusal = residual ? detail::check_view("residual", residual, output.shape()) : Refusal())
      return refusal;
    const bool in_place = residual.data() == output.data() && residual.strides() == output.strides();
    return detail::check_disjoint({{"output", output}, {"workspace", workspace}},
                                  {{"input", input},
                                   {"the packed weights", bytes()},
                                   {"residual", in_place ? View<const T, L>() : residual}});
  }

  detail::PlannedLayer planned_;
  detail::Weights weights_;
  bool has_usable_group_ = false;
};

}  // namespace winopool::inline WINOPOOL_ISA
