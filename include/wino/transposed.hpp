// Transposed convolution, which is the gradient of `Conv` with respect to its input.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "wino/conv.hpp"
#include "wino/io/phase_writer.hpp"
#include "wino/plan/parts.hpp"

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
    std::vector<PackedWeights> parts = {};
    std::size_t bytes = 0;
    detail::Buffer storage = {};
    float* bias = nullptr;
    float* slopes = nullptr;
  };

  /// Calls `function(job, phases)` for the parts that the padding leaves some outputs of.
  template <class Function>
  void for_each_part(const Shape& input, const Function& function) const {
    for (std::size_t i = 0; i < state_->parts.size(); ++i) {
      const detail::Job job = state_->parts[i].settled_job(input, L, false);
      if (job.has_outputs()) function(job, state_->phases[i]);
    }
  }

  std::shared_ptr<const State> state_;
};

template <class T, Layout L>
TransposedConv<T, L>::TransposedConv(const AnyFilters& filters, const Values& bias,
                                     const ConvOptions& options) {
  detail::PlannedParts planned =
      detail::plan_parts(filters.shape, options, L, detail::precision_of(filters.values));
  detail::require(planned.refusal);
  const auto state = std::make_shared<State>(State{{filters.shape, options}, std::move(planned.phases)});
  const detail::Layer& whole = state->layer.whole;
  detail::require(detail::check_values(filters, bias, whole.all_outputs()));
  std::size_t offset = state->bytes = detail::Weights::post_op_bytes(whole);
  for (const detail::PlannedLayer& part : planned.layers) state->bytes += part.packed_bytes();
  state->storage = detail::Buffer(static_cast<Index>(state->bytes));
  state->bias = reinterpret_cast<float*>(state->storage.data());
  state->slopes = state->bias + whole.all_outputs() + detail::lanes;
  detail::pack_bias(bias, whole.all_outputs(), state->bias);
  detail::pack_slopes(whole.activation, whole.all_outputs(), state->slopes);
  for (std::size_t i = 0; const detail::PlannedLayer& part : planned.layers) {
    const std::vector<float> values = filters.values.visit([&](const auto* source) {
      return state->layer.filters_of(state->phases[i], source, filters.shape.order);
    });
    state->parts.push_back(
        {part, {values, detail::filter_shape(part.layer)}, {}, state->storage.data() + offset});
    offset += planned.layers[i++].packed_bytes();
  }
  state_ = state;
}

template <class T, Layout L>
Refusal TransposedConv<T, L>::check(const AnyFilters& filters, const Values& bias,
                                    const ConvOptions& options) {
  if (auto refusal =
          detail::plan_parts(filters.shape, options, L, detail::precision_of(filters.values)).refusal)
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
  for_each_part(input, [&](const detail::Job& job, const detail::PhaseSet&) {
    most = std::max(most, detail::Schedule(job, threads).workspace_bytes());
  });
  return most;
}

template <class T, Layout L>
std::string TransposedConv<T, L>::describe(const Shape& input) const {
  detail::require(check(input));
  std::string ways;
  for_each_part(input, [&](const detail::Job& job, const detail::PhaseSet&) {
    const std::string way = detail::describe(job.layer, job.plan) + ", ";
    if (ways.find(way) == std::string::npos) ways += way;
  });
  return detail::concat("transposed by phases, ", ways, detail::isa.name);
}

template <class T, Layout L>
void TransposedConv<T, L>::operator()(View<const T, L> input, View<T, L> output, const Call& call) const {
  detail::require(check(input, output, call));
  if constexpr (Element<T>) {
    const detail::Transposition& layer = state_->layer;
    const detail::Volume extent = detail::to_volume(output.shape().spatial, 1);
    const detail::TensorWriter<T, L> writer(output, {state_->bias, state_->slopes, layer.whole.activation},
                                            call);
    // The parts take turns in one workspace.
    const std::size_t lacking =
        call.workspace.data() == nullptr ? workspace_bytes(input.shape(), call.executor.workers()) : 0;
    const detail::Buffer own = lacking > 0 ? detail::Buffer(static_cast<Index>(lacking)) : detail::Buffer();
    const std::span<std::byte> workspace = lacking > 0 ? std::span(own.data(), lacking) : call.workspace;
    for_each_part(input.shape(), [&](const detail::Job& job, const detail::PhaseSet& phases) {
      detail::Schedule(job, call.executor.workers())
          .run(detail::TensorReader<T, L>(input, {job, call.input_scale, call.input_shift}),
               detail::PhaseWriter(writer, layer, phases, extent), call.executor, workspace, call.times);
    });
    if (layer.reaches_all()) return;
    const Index rows = input.shape().batch * extent[0] * extent[1];
    const Index workers =
        detail::useful_workers(detail::real(output.shape().size()) / detail::lanes, call.executor.workers());
    call.executor.run(workers, [&](int worker) {
      detail::write_unreached(writer, layer, extent, detail::share(rows, workers, worker));
    });
  }
}

}  // namespace winopool::inline WINOPOOL_ISA
