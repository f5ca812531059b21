// Transposed convolution, which is the gradient of `Conv` with respect to its input.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "wino/conv.hpp"
#include "wino/detail/parts.hpp"

namespace winopool::inline WINOPOOL_ISA {

/// It has `Conv`'s members, options and rules. The weights are in PyTorch's and ONNX's order, (inputs,
/// outputs, kernel...), where `inputs` counts all channels and `outputs` those of one group.
template <class T, Layout L>
class TransposedConv {
  static_assert(is_element<T>, "winopool: the element type must be float, wp::f16 or wp::bf16");

 public:
  using Call = ConvCall<T, L>;

  TransposedConv(const AnyFilters& filters, const Values& bias, const ConvOptions& options = {});
  explicit TransposedConv(const AnyFilters& filters, const ConvOptions& options = {})
      : TransposedConv(filters, Values(), options) {}

  [[nodiscard]] static Refusal check(const AnyFilters& filters, const Values& bias,
                                     const ConvOptions& options = {});
  [[nodiscard]] Refusal check(const Shape& input) const { return state_->layer.check_input("input", input); }
  [[nodiscard]] Refusal check(View<const T, L> input, View<T, L> output, const Call& call = {}) const;

  [[nodiscard]] Shape output_shape(const Shape& input) const {
    detail::require(check(input));
    return state_->layer.output_shape(input);
  }
  [[nodiscard]] std::size_t workspace_bytes(const Shape& input, int threads = 1) const;
  [[nodiscard]] std::size_t packed_bytes() const { return state_->bytes; }
  [[nodiscard]] std::string describe(const Shape& input) const;

  void operator()(View<const T, L> input, View<T, L> output, const Call& call = {}) const;

  [[nodiscard]] Tensor<T, L> operator()(View<const T, L> input, const Call& call = {}) const {
    Tensor<T, L> output = detail::fresh_output(output_shape(input.shape()), call);
    (*this)(input, output, call);
    return output;
  }

 private:
  struct State {
    detail::Transposition layer;
    std::vector<detail::PhaseSet> phases;
    std::vector<detail::PackedLayer> parts = {};
    std::size_t bytes = 0;
    detail::Buffer storage = {};
    std::optional<detail::PostOps> post_ops = {};
  };

  std::shared_ptr<const State> state_;
};

template <class T, Layout L>
TransposedConv<T, L>::TransposedConv(const AnyFilters& filters, const Values& bias,
                                     const ConvOptions& options) {
  detail::PlannedParts planned =
      detail::plan_parts(filters.shape, options, L, detail::precisions_of<T>(filters.values, options));
  detail::require(planned.refusal);
  const auto state = std::make_shared<State>(State{{filters.shape, options}, std::move(planned.phases)});
  const detail::Layer& whole = state->layer.whole;
  detail::require(detail::check_values(filters, bias, whole.all_outputs()));
  std::size_t offset = state->bytes = detail::Weights::post_op_bytes(whole);
  for (const detail::PlannedLayer& part : planned.layers) state->bytes += part.packed_bytes();
  state->storage = detail::Buffer(static_cast<Index>(state->bytes));
  state->post_ops.emplace(detail::pack_post_ops(whole, bias, state->storage.data()));
  for (std::size_t i = 0; const detail::PlannedLayer& part : planned.layers) {
    const detail::FilterSource source{filters.values,
                                      state->layer.filters_of(state->phases[i++], filters.shape.order)};
    state->parts.emplace_back(part, source, Values(), state->storage.data() + offset);
    offset += part.packed_bytes();
  }
  state_ = state;
}

template <class T, Layout L>
Refusal TransposedConv<T, L>::check(const AnyFilters& filters, const Values& bias,
                                    const ConvOptions& options) {
  if (auto refusal =
          detail::plan_parts(filters.shape, options, L, detail::precisions_of<T>(filters.values, options))
              .refusal)
    return refusal;
  return detail::check_values(filters, bias, filters.shape.outputs * options.groups);
}

template <class T, Layout L>
Refusal TransposedConv<T, L>::check(View<const T, L> input, View<T, L> output, const Call& call) const {
  if (auto refusal = check(input.shape())) return refusal;
  if (auto refusal = detail::check_call(input, output, output_shape(input.shape()), call, {})) return refusal;
  if (call.workspace.data() == nullptr) return {};
  return detail::Scratch::check(call.workspace, workspace_bytes(input.shape(), call.executor.workers()));
}

template <class T, Layout L>
std::size_t TransposedConv<T, L>::workspace_bytes(const Shape& input, int threads) const {
  detail::require(check(input));
  detail::require(detail::check_threads(threads));
  std::size_t most = 0;
  for (const detail::PackedLayer& part : state_->parts)
    most = std::max(most, detail::Schedule(part.settled_job(input, L), threads).workspace_bytes());
  return most;
}

template <class T, Layout L>
std::string TransposedConv<T, L>::describe(const Shape& input) const {
  detail::require(check(input));
  std::string ways;
  for (const detail::PackedLayer& part : state_->parts)
    detail::describe_part(part.settled_job(input, L), ways);
  return detail::concat("transposed by phases", ways, ", ", detail::isa.name);
}

template <class T, Layout L>
void TransposedConv<T, L>::operator()(View<const T, L> input, View<T, L> output, const Call& call) const {
  detail::require(check(input, output, call));
  if constexpr (Element<T>) {
    const bool given = call.workspace.data() != nullptr;
    const detail::Workspace workspace(call.workspace,
                                      given ? 0 : workspace_bytes(input.shape(), call.executor.workers()));
    const detail::PartRunner<T, L> runner(state_->layer, input, output, *state_->post_ops, call);
    for (std::size_t i = 0; i < state_->parts.size(); ++i)
      runner.run(state_->parts[i], state_->phases[i], workspace.from(0));
    runner.finish();
  }
}

}  // namespace winopool::inline WINOPOOL_ISA
