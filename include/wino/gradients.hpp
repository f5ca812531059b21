// Convolution in training: the forward pass, and the gradients of the input, the weights and the bias.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "wino/conv.hpp"
#include "wino/gradient/products.hpp"

namespace winopool::inline WINOPOOL_ISA {

/// It holds plans and no weights, since those change at every step. It is immutable once built: it takes any
/// input size, and many threads may call it at once.
template <class T, Layout L>
class ConvTraining {
  static_assert(is_element<T>, "winopool: the element type must be float, wp::f16 or wp::bf16");

 public:
  using Call = TrainingCall;

  /// The shape and the options are those of a `Conv` or a `TransposedConv`, without activations or padding
  /// modes.
  explicit ConvTraining(const FilterShape& filters, const ConvOptions& options = {},
                        ConvKind kind = ConvKind::ordinary);

  /// Why the constructor would throw, if it would.
  [[nodiscard]] static Refusal check(const FilterShape& filters, const ConvOptions& options = {},
                                     ConvKind kind = ConvKind::ordinary);
  /// Why `output_shape`, `workspace_bytes` or `describe` would throw, if they would.
  [[nodiscard]] Refusal check(const Shape& input) const { return plan_->check_input(input); }
  /// Why each call would throw, if it would.
  [[nodiscard]] Refusal check_forward(const AnyFilters& filters, const Values& bias, View<const T, L> input,
                                      View<T, L> output, const Call& call = {}) const;
  [[nodiscard]] Refusal check_backward_input(const AnyFilters& filters, View<const T, L> output_gradient,
                                             View<T, L> input_gradient, const Call& call = {}) const;
  [[nodiscard]] Refusal check_backward_weights(View<const T, L> input, View<const T, L> output_gradient,
                                               std::span<float> weight_gradient,
                                               std::span<float> bias_gradient = {},
                                               const Call& call = {}) const;

  [[nodiscard]] Shape output_shape(const Shape& input) const {
    detail::require(check(input));
    return plan_->output_shape(input);
  }
  /// Enough for any of the three calls on this input, with up to `threads` workers.
  [[nodiscard]] std::size_t workspace_bytes(const Shape& input, int threads = 1) const;
  /// How each of the three runs, in words.
  [[nodiscard]] std::string describe(const Shape& input) const;

  void forward(const AnyFilters& filters, const Values& bias, View<const T, L> input, View<T, L> output,
               const Call& call = {}) const;
  void backward_input(const AnyFilters& filters, View<const T, L> output_gradient, View<T, L> input_gradient,
                      const Call& call = {}) const;
  /// The weight gradient is in the order of the constructor's filters. Either gradient may be empty, and is
  /// then left out.
  void backward_weights(View<const T, L> input, View<const T, L> output_gradient,
                        std::span<float> weight_gradient, std::span<float> bias_gradient = {},
                        const Call& call = {}) const;

 private:
  /// For `forward` or `backward_input`, which read one tensor and write another.
  [[nodiscard]] Refusal check_product(bool forward, const AnyFilters& filters, const Values& bias,
                                      View<const T, L> from, View<T, L> to, const Call& call) const;
  [[nodiscard]] std::size_t product_bytes(bool forward, const Shape& input, int threads) const {
    return detail::convolution_bytes(*plan_, forward == plan_->transposed, input, L, threads);
  }
  void run_product(bool forward, const AnyFilters& filters, const Values& bias, View<const T, L> from,
                   View<T, L> to, const Call& call) const;

  std::shared_ptr<const detail::TrainingPlan> plan_;
};

template <class T, Layout L>
ConvTraining<T, L>::ConvTraining(const FilterShape& filters, const ConvOptions& options, ConvKind kind) {
  detail::require(detail::TrainingPlan::check(filters, options, kind));
  plan_ = std::make_shared<detail::TrainingPlan>(filters, options, kind, L);
  detail::require(plan_->refusal);
}

template <class T, Layout L>
Refusal ConvTraining<T, L>::check(const FilterShape& filters, const ConvOptions& options, ConvKind kind) {
  if (auto refusal = detail::TrainingPlan::check(filters, options, kind)) return refusal;
  return detail::TrainingPlan(filters, options, kind, L).refusal;
}

template <class T, Layout L>
Refusal ConvTraining<T, L>::check_product(bool forward, const AnyFilters& filters, const Values& bias,
                                          View<const T, L> from, View<T, L> to, const Call& call) const {
  FilterShape planned = plan_->filters;
  planned.order = filters.shape.order;
  if (filters.shape != planned)
    return detail::concat("filters are ", filters.shape, ", but must be ", planned);
  if (auto refusal = detail::check_values(filters, bias, plan_->output_channels())) return refusal;
  const Shape& input = forward ? from.shape() : to.shape();
  if (auto refusal = check(input)) return refusal;
  const Shape output = plan_->output_shape(input);
  const std::string_view read = forward ? "input" : "output_gradient";
  const std::string_view written = forward ? "output" : "input_gradient";
  if (auto refusal = detail::check_view(read, from, forward ? input : output)) return refusal;
  if (auto refusal = detail::check_output(written, to, forward ? output : input)) return refusal;
  if (auto refusal = detail::check_disjoint({{written, to}, {"workspace", call.workspace}},
                                            {{read, from},
                                             {"filters", filters.values.bytes(planned.size())},
                                             {"bias", bias.bytes(output.channels)}}))
    return refusal;
  if (call.workspace.data() == nullptr) return {};
  return detail::Scratch::check(call.workspace, product_bytes(forward, input, call.executor.workers()));
}

template <class T, Layout L>
Refusal ConvTraining<T, L>::check_forward(const AnyFilters& filters, const Values& bias,
                                          View<const T, L> input, View<T, L> output, const Call& call) const {
  return check_product(true, filters, bias, input, output, call);
}

template <class T, Layout L>
Refusal ConvTraining<T, L>::check_backward_input(const AnyFilters& filters, View<const T, L> output_gradient,
                                                 View<T, L> input_gradient, const Call& call) const {
  return check_product(false, filters, {}, output_gradient, input_gradient, call);
}

template <class T, Layout L>
Refusal ConvTraining<T, L>::check_backward_weights(View<const T, L> input, View<const T, L> output_gradient,
                                                   std::span<float> weight_gradient,
                                                   std::span<float> bias_gradient, const Call& call) const {
  if (auto refusal = check(input.shape())) return refusal;
  if (auto refusal = detail::check_view("input", input)) return refusal;
  if (auto refusal =
          detail::check_view("output_gradient", output_gradient, plan_->output_shape(input.shape())))
    return refusal;
  if (!weight_gradient.empty() && std::ssize(weight_gradient) != plan_->filters.size())
    return detail::concat("weight_gradient has ", weight_gradient.size(), " values, but filters ",
                          plan_->filters, " have ", plan_->filters.size());
  if (!bias_gradient.empty() && std::ssize(bias_gradient) != plan_->output_channels())
    return detail::concat("bias_gradient has ", bias_gradient.size(), " values, but the filters have ",
                          plan_->output_channels(), " output channels");
  if (auto refusal = detail::check_disjoint({{"weight_gradient", std::as_bytes(weight_gradient)},
                                             {"bias_gradient", std::as_bytes(bias_gradient)},
                                             {"workspace", call.workspace}},
                                            {{"input", input}, {"output_gradient", output_gradient}}))
    return refusal;
  if (call.workspace.data() == nullptr) return {};
  return detail::Scratch::check(
      call.workspace,
      detail::ParameterGradients(*plan_, input.shape(), L, call.executor.workers()).workspace_bytes());
}

template <class T, Layout L>
std::size_t ConvTraining<T, L>::workspace_bytes(const Shape& input, int threads) const {
  detail::require(check(input));
  detail::require(detail::check_threads(threads));
  return std::max({product_bytes(true, input, threads), product_bytes(false, input, threads),
                   detail::ParameterGradients(*plan_, input, L, threads).workspace_bytes()});
}

template <class T, Layout L>
std::string ConvTraining<T, L>::describe(const Shape& input) const {
  detail::require(check(input));
  return detail::concat(
      "forward: ", detail::describe_convolution(*plan_, plan_->transposed, input, L),
      "; input gradient: ", detail::describe_convolution(*plan_, !plan_->transposed, input, L),
      "; weight gradient: ", detail::ParameterGradients(*plan_, input, L, 1).describe(), "; ",
      detail::isa.name);
}

template <class T, Layout L>
void ConvTraining<T, L>::run_product(bool forward, const AnyFilters& filters, const Values& bias,
                                     View<const T, L> from, View<T, L> to, const Call& call) const {
  detail::require(check_product(forward, filters, bias, from, to, call));
  const bool given = call.workspace.data() != nullptr;
  const detail::Workspace workspace(
      call.workspace,
      given ? 0 : product_bytes(forward, forward ? from.shape() : to.shape(), call.executor.workers()));
  if constexpr (Element<T>)
    detail::convolve(*plan_, forward == plan_->transposed, filters, bias, from, to, call, workspace);
}

template <class T, Layout L>
void ConvTraining<T, L>::forward(const AnyFilters& filters, const Values& bias, View<const T, L> input,
                                 View<T, L> output, const Call& call) const {
  run_product(true, filters, bias, input, output, call);
}

template <class T, Layout L>
void ConvTraining<T, L>::backward_input(const AnyFilters& filters, View<const T, L> output_gradient,
                                        View<T, L> input_gradient, const Call& call) const {
  run_product(false, filters, {}, output_gradient, input_gradient, call);
}

template <class T, Layout L>
void ConvTraining<T, L>::backward_weights(View<const T, L> input, View<const T, L> output_gradient,
                                          std::span<float> weight_gradient, std::span<float> bias_gradient,
                                          const Call& call) const {
  detail::require(check_backward_weights(input, output_gradient, weight_gradient, bias_gradient, call));
  const detail::ParameterGradients gradients(*plan_, input.shape(), L, call.executor.workers());
  const detail::Workspace workspace(call.workspace, gradients.workspace_bytes());
  if constexpr (Element<T>)
    gradients.run(input, output_gradient, weight_gradient, bias_gradient, call, workspace);
}

}  // namespace winopool::inline WINOPOOL_ISA
