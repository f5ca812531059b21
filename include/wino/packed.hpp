// A planned layer with its packed weights, and the checks on a call of it.
#pragma once

#include "wino/planner.hpp"
#include "wino/writer.hpp"
#include "winopool/footprint.hpp"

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

  [[nodiscard]] std::size_t packed_bytes() const { return Weights(layer, plan).storage_bytes(); }

  template <class T, Layout L>
  [[nodiscard]] Refusal check_tensors(const View<const T, L>& input, const View<T, L>& output,
                                      const View<const T, L>& residual,
                                      std::span<std::byte> workspace) const {
    if (auto refusal = layer.check_input("input", input.shape())) return refusal;
    if (auto refusal = check_view("input", input)) return refusal;
    if (auto refusal = check_output("output", output, layer.output_shape(input.shape()))) return refusal;
    if (auto refusal = residual ? check_view("residual", residual, output.shape()) : Refusal())
      return refusal;
    const bool in_place = residual.data() == output.data() && residual.strides() == output.strides();
    return check_disjoint({{"output", output}, {"workspace", workspace}},
                          {{"input", input}, {"residual", in_place ? View<const T, L>() : residual}});
  }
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
      : planned_(std::move(planned)), weights_(planned_.layer, planned_.plan, detail::align_up(storage)) {
    detail::pack(planned_.layer, planned_.plan, filters, bias, weights_);
  }

  [[nodiscard]] detail::Job job(const Shape& input, Layout layout) const {
    return {planned_.layer, weights_, input, layout};
  }
  [[nodiscard]] detail::PostOps post_ops() const {
    return {weights_.bias, weights_.slopes, planned_.layer.activation};
  }

  detail::PlannedLayer planned_;
  detail::Weights weights_;
};

}  // namespace winopool::inline WINOPOOL_ISA
