// A planned layer with its packed weights, and the checks on a call of it.
#pragma once

#include "wino/detail/packing.hpp"
#include "wino/io/writer.hpp"
#include "wino/plan/planned_layer.hpp"
#include "winopool/detail/footprint.hpp"
#include "winopool/tensor.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

inline Refusal check_per_channel(std::string_view name, std::span<const float> values, const Shape& input) {
  const Index size = std::ssize(values);
  if (values.empty() || size == input.channels || size == input.batch * input.channels) return {};
  return concat(name, " has ", size, " values, but needs one for each of ", input.channels,
                " channels, or for each channel of ", input.batch, " images");
}

/// For an input whose shape the layer takes.
template <class T, Layout L>
Refusal check_call(const View<const T, L>& input, const View<T, L>& output, const Shape& expected,
                   const ConvCall<T, L>& call, std::span<const std::byte> packed) {
  const View<const T, L>& residual = call.residual;
  if (auto refusal = check_view("input", input)) return refusal;
  if (auto refusal = check_output("output", output, expected)) return refusal;
  if (auto refusal = residual ? check_view("residual", residual, expected) : Refusal()) return refusal;
  if (auto refusal = check_per_channel("input_scale", call.input_scale, input.shape())) return refusal;
  if (auto refusal = check_per_channel("input_shift", call.input_shift, input.shape())) return refusal;
  const bool in_place = residual.data() == output.data() && residual.strides() == output.strides();
  return check_disjoint({{"output", output}, {"workspace", call.workspace}},
                        {{"input", input},
                         {"the packed weights", packed},
                         {"input_scale", std::as_bytes(call.input_scale)},
                         {"input_shift", std::as_bytes(call.input_shift)},
                         {"residual", in_place ? View<const T, L>() : residual}});
}

/// The output of a call that is given none.
template <class T, Layout L>
Tensor<T, L> fresh_output(const Shape& shape, const ConvCall<T, L>& call) {
  if (call.accumulate) fail("accumulate needs an output to add to");
  return Tensor<T, L>(shape);
}

struct PackedLayer {
  PlannedLayer planned;
  Weights weights;
  bool has_usable_group = false;

  /// Only for sizes.
  explicit PackedLayer(PlannedLayer layer, std::byte* storage = nullptr)
      : planned(std::move(layer)), weights(planned.layer, planned.plan, align_up(storage)) {}

  PackedLayer(PlannedLayer layer, const FilterSource& filters, const Values& bias, std::byte* storage,
              const Executor& executor = {})
      : PackedLayer(std::move(layer), storage) {
    pack(planned.layer, planned.plan, filters, bias, weights, executor);
    for (Index group = 0; planned.plan.tile && group < planned.layer.groups; ++group)
      has_usable_group |= weights.limits[group].size != GuardLimits::no_size;
  }

  /// A call's job, which is direct if the guard would turn every tile away.
  [[nodiscard]] Job settled_job(const Shape& input, Layout layout) const {
    Job job = planned.job(weights, input, layout);
    if (job.plan.tile && !(has_usable_group && stays_accurate(*job.plan.tile, job.layer.inputs, job.axes)))
      job.plan = {};
    Job settled = job.squeezed();
    settled.plan.narrow &= weights.narrow.usable;
    if (!job.plan.tile && job.has_outputs()) settled.plan = settle_direct(settled);
    return settled;
  }
  /// What a workspace or an output must not overlap.
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {reinterpret_cast<const std::byte*>(weights.bias), to_size(weights.bytes)};
  }
  [[nodiscard]] PostOps post_ops() const { return {weights.bias, weights.slopes, planned.layer.activation}; }

  template <class T, Layout L>
  [[nodiscard]] Refusal check_call(const View<const T, L>& input, const View<T, L>& output,
                                   const ConvCall<T, L>& call) const {
    if (auto refusal = planned.layer.check_input("input", input.shape())) return refusal;
    return detail::check_call(input, output, planned.layer.output_shape(input.shape()), call, bytes());
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA

namespace winopool::inline WINOPOOL_ISA {

/// A layer whose weights lie packed in storage that it does not own. It serves every element type and
/// layout. The bytes are specific to the build: they are not a format to save.
class PackedWeights : detail::PackedLayer {
  template <class, Layout>
  friend class Conv;
  template <class, Layout>
  friend class ConvStages;

  PackedWeights(const detail::PlannedLayer& layer, const AnyFilters& filters, const Values& bias,
                std::byte* storage)
      : PackedLayer(layer, {filters.values, {filters.shape, layer.layer.groups}}, bias, storage) {}
};

}  // namespace winopool::inline WINOPOOL_ISA
