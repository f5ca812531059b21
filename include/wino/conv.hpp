// Convolution: y = activation(conv(x, w) + bias + residual_scale * residual). This is the header to include.
#pragma once

#include <memory>
#include <string>

#include "wino/detail/packed.hpp"
#include "wino/detail/schedule.hpp"
#include "wino/io/reader.hpp"

namespace winopool::inline WINOPOOL_ISA {

/// Immutable once built: it takes any input size, and many threads may call it at once. Copies share weights.
template <class T, Layout L>
class Conv {
  static_assert(is_element<T>, "winopool: the element type must be float, wp::f16 or wp::bf16");

 public:
  using Call = ConvCall<T, L>;

  /// Plans the layer, and packs its own copy of the filters and the bias.
  Conv(const AnyFilters& filters, const Values& bias, const ConvOptions& options = {});
  explicit Conv(const AnyFilters& filters, const ConvOptions& options = {})
      : Conv(filters, Values(), options) {}
  /// Borrows weights that `ConvStages` packed. Their storage must outlive the operator.
  explicit Conv(PackedWeights packed) : packed_(std::move(packed)) {}

  /// Why the constructor would throw, if it would.
  [[nodiscard]] static Refusal check(const AnyFilters& filters, const Values& bias,
                                     const ConvOptions& options = {});
  /// Why `output_shape`, `workspace_bytes` or `describe` would throw, if they would.
  [[nodiscard]] Refusal check(const Shape& input) const { return layer().check_input("input", input); }
  /// Why the call would throw, if it would.
  [[nodiscard]] Refusal check(View<const T, L> input, View<T, L> output, const Call& call = {}) const;

  [[nodiscard]] Shape output_shape(const Shape& input) const {
    detail::require(check(input));
    return layer().output_shape(input);
  }
  /// Enough for a call on this shape with up to `threads` workers.
  [[nodiscard]] std::size_t workspace_bytes(const Shape& input, int threads = 1) const;
  [[nodiscard]] std::size_t packed_bytes() const { return packed_.weights.storage_bytes(); }
  /// The algorithm, tile and instruction set, in words.
  [[nodiscard]] std::string describe(const Shape& input) const;

  void operator()(View<const T, L> input, View<T, L> output, const Call& call = {}) const;

  [[nodiscard]] Tensor<T, L> operator()(View<const T, L> input, const Call& call = {}) const {
    Tensor<T, L> output = detail::fresh_output(output_shape(input.shape()), call);
    (*this)(input, output, call);
    return output;
  }

 private:
  [[nodiscard]] const detail::Layer& layer() const { return packed_.planned.layer; }
  PackedWeights pack(const AnyFilters& filters, const Values& bias, const ConvOptions& options);

  std::shared_ptr<const detail::Buffer> storage_;
  PackedWeights packed_;
};

template <class T, Layout L>
Conv<T, L>::Conv(const AnyFilters& filters, const Values& bias, const ConvOptions& options)
    : packed_(pack(filters, bias, options)) {}

template <class T, Layout L>
PackedWeights Conv<T, L>::pack(const AnyFilters& filters, const Values& bias, const ConvOptions& options) {
  const auto planned = detail::PlannedLayer::choose(filters.shape, options, L,
                                                    detail::precisions_of<T>(filters.values, options));
  detail::require(detail::check_values(filters, bias, filters.shape.outputs));
  storage_ = std::make_shared<detail::Buffer>(static_cast<Index>(planned.packed_bytes()));
  return {planned, filters, bias, storage_->data()};
}

template <class T, Layout L>
Refusal Conv<T, L>::check(const AnyFilters& filters, const Values& bias, const ConvOptions& options) {
  if (auto refusal =
          detail::choose_plan(filters.shape, options, L, detail::precisions_of<T>(filters.values, options))
              .refusal)
    return refusal;
  return detail::check_values(filters, bias, filters.shape.outputs);
}

template <class T, Layout L>
Refusal Conv<T, L>::check(View<const T, L> input, View<T, L> output, const Call& call) const {
  if (auto refusal = packed_.check_call(input, output, call)) return refusal;
  return detail::Scratch::check(call.workspace, workspace_bytes(input.shape(), call.executor.workers()));
}

template <class T, Layout L>
std::size_t Conv<T, L>::workspace_bytes(const Shape& input, int threads) const {
  detail::require(check(input));
  detail::require(detail::check_threads(threads));
  return detail::Schedule(packed_.settled_job(input, L), threads).workspace_bytes();
}

template <class T, Layout L>
std::string Conv<T, L>::describe(const Shape& input) const {
  detail::require(check(input));
  return detail::concat(detail::describe(layer(), packed_.settled_job(input, L).plan), ", ",
                        detail::isa.name);
}

template <class T, Layout L>
void Conv<T, L>::operator()(View<const T, L> input, View<T, L> output, const Call& call) const {
  detail::require(packed_.check_call(input, output, call));
  const detail::Schedule schedule(packed_.settled_job(input.shape(), L), call.executor.workers());
  detail::require(detail::Scratch::check(call.workspace, schedule.workspace_bytes()));
  if constexpr (Element<T>)
    schedule.run(detail::TensorReader<T, L>(input, {schedule.job(), call.input_scale, call.input_shift}),
                 detail::TensorWriter<T, L>(output, packed_.post_ops(), call, schedule.job().dropped_axes),
                 call.executor, call.workspace, call.times);
}

}  // namespace winopool::inline WINOPOOL_ISA
