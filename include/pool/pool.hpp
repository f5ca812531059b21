// Max, average and L2 pooling over one to three spatial axes, forward and backward.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "pool/forward/driver.hpp"
#include "pool/options.hpp"
#include "pool/training/driver.hpp"
#include "winopool/detail/footprint.hpp"
#include "winopool/executor.hpp"
#include "winopool/tensor.hpp"

namespace winopool::inline WINOPOOL_ISA {

template <class T, Layout L>
class Pool;

/// The optional arguments of one forward call.
template <class T, Layout L>
struct PoolCall {
  /// Holds the address of the code that fills a record, so a program that passes none never compiles that.
  class Recorder {
   public:
    Recorder() = default;
    Recorder(Argmax& record)
        : record_(&record), check_(&Pool<T, L>::check_recording), run_(&Pool<T, L>::run_recording) {}

   private:
    friend Pool<T, L>;
    Argmax* record_ = nullptr;
    Refusal (Pool<T, L>::*check_)(View<const T, L>, View<T, L>, const PoolCall&) const = nullptr;
    void (Pool<T, L>::*run_)(View<const T, L>, View<T, L>, const PoolCall&) const = nullptr;
  };

  Recorder argmax = {};  ///< an `Argmax` for max pooling to fill
  Executor executor = {};
  std::span<std::byte> workspace = {};  ///< at any alignment; allocated if left out
};

/// The optional arguments of one backward call.
template <class T, Layout L>
struct PoolBackwardCall {
  std::optional<std::reference_wrapper<const Argmax>> argmax = {};  ///< which max pooling needs
  View<const T, L> input = {};  ///< forward's, which L2 pooling needs and the others ignore
  bool accumulate = false;      ///< add to `dx`, and do not overwrite it
  Executor executor = {};
  std::span<std::byte> workspace = {};  ///< at any alignment; allocated if left out
};

/// Immutable once built. It takes any input size, and many threads may call it at once.
template <class T, Layout L>
class Pool {
  static_assert(is_element<T>, "wp::Pool's element type must be float, wp::f16 or wp::bf16");

 public:
  using Call = PoolCall<T, L>;
  using BackwardCall = PoolBackwardCall<T, L>;

  explicit Pool(const PoolOptions& options) : options_(options) { detail::require(check(options)); }

  /// Why the constructor would throw, if it would.
  [[nodiscard]] static Refusal check(const PoolOptions& options) { return detail::check_pooling(options, 0); }
  /// Why `output_shape`, a workspace query or a description would throw for this shape, if they would.
  [[nodiscard]] Refusal check(const Shape& input) const { return detail::check_pooling(options_, input); }
  /// Why the call would throw, if it would.
  [[nodiscard]] Refusal check(View<const T, L> x, View<T, L> y, const Call& call = {}) const;

  [[nodiscard]] Tensor<T, L> operator()(View<const T, L> x, const Call& call = {}) const;
  /// Allocates nothing if it is given a workspace.
  void operator()(View<const T, L> x, View<T, L> y, const Call& call = {}) const;

  /// From the gradient of the output to that of the input. Allocates nothing if it is given a workspace.
  void backward(View<const T, L> dy, View<T, L> dx, const BackwardCall& call = {}) const;
  [[nodiscard]] Refusal check_backward(View<const T, L> dy, View<T, L> dx,
                                       const BackwardCall& call = {}) const;

  /// Each winner's flat position within its channel, as in PyTorch, or -1 for a window with no element.
  [[nodiscard]] Tensor<std::int64_t, L> indices(const Argmax& argmax) const;
  void indices(const Argmax& argmax, View<std::int64_t, L> to) const;
  [[nodiscard]] Refusal check_indices(const Argmax& argmax, View<std::int64_t, L> to) const;

  [[nodiscard]] const PoolOptions& options() const { return options_; }
  [[nodiscard]] Shape output_shape(const Shape& input) const;
  /// Enough for forward without an argmax.
  [[nodiscard]] std::size_t workspace_bytes(const Shape& input, int threads = 1) const;
  /// Enough for any call, forward or backward.
  [[nodiscard]] std::size_t training_workspace_bytes(const Shape& input, int threads = 1) const;
  /// The method, tile and instruction set, in words.
  [[nodiscard]] std::string describe(const Shape& input) const;
  /// The same for backward, after forward with an argmax if the kind is max.
  [[nodiscard]] std::string describe_training(const Shape& input) const;

 private:
  friend typename Call::Recorder;
  using ForwardPlan = detail::pooling::ForwardPlan;
  using Training = detail::pooling::TrainingSchedule;
  using Direction = detail::pooling::Direction;

  static Index workers(const ForwardPlan& plan, Index threads) {
    return detail::useful_workers(plan.cycles(), std::min(threads, plan.tiles()));
  }
  static std::size_t workspace_bytes(const ForwardPlan& plan, Index threads) {
    return plan.tiles() == 0 ? 0 : detail::Scratch::bytes(plan.scratch_bytes(), workers(plan, threads));
  }

  [[nodiscard]] Refusal check_recording(View<const T, L> x, View<T, L> y, const Call& call) const;
  void run_recording(View<const T, L> x, View<T, L> y, const Call& call) const;

  PoolOptions options_;
};

template <class T, Layout L>
Refusal Pool<T, L>::check(View<const T, L> x, View<T, L> y, const Call& call) const {
  if (auto refusal = detail::check_view("input", x)) return refusal;
  if (auto refusal = check(x.shape())) return refusal;
  if (auto refusal = detail::check_output("output", y, detail::pooled_shape(options_, x.shape())))
    return refusal;
  if (auto refusal = detail::check_disjoint({{"output", y}, {"workspace", call.workspace}}, {{"input", x}}))
    return refusal;
  if (call.argmax.record_ != nullptr) return (this->*call.argmax.check_)(x, y, call);
  if (call.workspace.data() == nullptr) return {};
  return detail::Scratch::check(
      call.workspace,
      workspace_bytes(ForwardPlan(options_, x.shape(), L, sizeof(T)), call.executor.workers()));
}

template <class T, Layout L>
Tensor<T, L> Pool<T, L>::operator()(View<const T, L> x, const Call& call) const {
  Tensor<T, L> y(output_shape(x.shape()));
  (*this)(x, y.view(), call);
  return y;
}

template <class T, Layout L>
void Pool<T, L>::operator()(View<const T, L> x, View<T, L> y, const Call& call) const {
  detail::require(check(x, y, call));
  if (x.shape().batch == 0) return;
  if (call.argmax.record_ != nullptr) return (this->*call.argmax.run_)(x, y, call);
  const ForwardPlan plan(options_, x.shape(), L, sizeof(T));
  const Index count = workers(plan, call.executor.workers());
  const detail::Scratch scratch(call.workspace, plan.scratch_bytes(), count);
  if constexpr (Element<T>)  // so that a wrong type gives the assertion above and nothing more
    detail::pooling::forward(plan, detail::Grid<const T>(x), detail::Grid<T>(y),
                             {call.executor, count, scratch});
}

template <class T, Layout L>
Refusal Pool<T, L>::check_recording(View<const T, L> x, View<T, L> y, const Call& call) const {
  const Argmax& argmax = *call.argmax.record_;
  if (auto refusal = argmax.check_use(options_, x.shape())) return refusal;
  if (auto refusal = detail::check_disjoint({{"argmax", argmax.memory()}},
                                            {{"input", x}, {"output", y}, {"workspace", call.workspace}}))
    return refusal;
  return Training({Direction::forward, options_, x.shape(), L}, call.executor.workers())
      .check(call.workspace);
}

template <class T, Layout L>
void Pool<T, L>::run_recording(View<const T, L> x, View<T, L> y, const Call& call) const {
  const Training training({Direction::forward, options_, x.shape(), L}, call.executor.workers());
  std::byte* const record = call.argmax.record_->memory().data();
  const auto from = training.grid(x);
  const auto to = training.grid(y);
  training.run(call.executor, call.workspace, [&](auto& passes, const auto& tile) {
    detail::pooling::forward_with_argmax<L>(passes, tile, from, to, record);
  });
}

template <class T, Layout L>
Refusal Pool<T, L>::check_backward(View<const T, L> dy, View<T, L> dx, const BackwardCall& call) const {
  const Shape& input = dx.shape();
  const bool is_l2 = options_.kind == PoolKind::l2;
  if (auto refusal = detail::check_output("dx", dx, input)) return refusal;
  if (auto refusal = check(input)) return refusal;
  if (auto refusal = detail::check_view("dy", dy, detail::pooled_shape(options_, input))) return refusal;
  if (options_.kind == PoolKind::max && !call.argmax) return "backward of max pooling needs forward's argmax";
  if (auto refusal = call.argmax ? call.argmax->get().check_use(options_, input) : Refusal()) return refusal;
  if (is_l2 && !call.input) return "backward of l2 pooling needs forward's input";
  if (auto refusal = is_l2 ? detail::check_view("input", call.input, input) : Refusal()) return refusal;
  const auto record = call.argmax ? call.argmax->get().memory() : std::span<const std::byte>();
  if (auto refusal = detail::check_disjoint(
          {{"dx", dx}, {"workspace", call.workspace}},
          {{"dy", dy}, {"argmax", record}, {"input", is_l2 ? call.input : View<const T, L>()}}))
    return refusal;
  return Training({Direction::backward, options_, input, L}, call.executor.workers()).check(call.workspace);
}

template <class T, Layout L>
void Pool<T, L>::backward(View<const T, L> dy, View<T, L> dx, const BackwardCall& call) const {
  detail::require(check_backward(dy, dx, call));
  const Training training({Direction::backward, options_, dx.shape(), L}, call.executor.workers());
  const detail::pooling::Gradients<T> gradients{training.grid(dy),
                                                training.grid(dx),
                                                training.grid(View<const T, L>(dx)),
                                                training.grid(call.input),
                                                call.argmax ? call.argmax->get().memory().data() : nullptr,
                                                call.accumulate};
  training.run(call.executor, call.workspace, [&](auto& passes, const auto& tile) {
    detail::pooling::backward<L>(passes, tile, gradients);
  });
}

template <class T, Layout L>
Refusal Pool<T, L>::check_indices(const Argmax& argmax, View<std::int64_t, L> to) const {
  if (auto refusal = argmax.check_use(options_, argmax.input_shape())) return refusal;
  if (auto refusal = detail::check_output("indices", to, output_shape(argmax.input_shape()))) return refusal;
  return detail::check_disjoint({{"indices", to}}, {{"argmax", argmax.memory()}});
}

template <class T, Layout L>
Tensor<std::int64_t, L> Pool<T, L>::indices(const Argmax& argmax) const {
  detail::require(argmax.check_use(options_, argmax.input_shape()));
  Tensor<std::int64_t, L> result(output_shape(argmax.input_shape()));
  indices(argmax, result.view());
  return result;
}

template <class T, Layout L>
void Pool<T, L>::indices(const Argmax& argmax, View<std::int64_t, L> to) const {
  detail::require(check_indices(argmax, to));
  detail::expand(detail::pool_axes(options_, argmax.input_shape().spatial), argmax.memory().data(), to);
}

template <class T, Layout L>
Shape Pool<T, L>::output_shape(const Shape& input) const {
  detail::require(check(input));
  return detail::pooled_shape(options_, input);
}

template <class T, Layout L>
std::size_t Pool<T, L>::workspace_bytes(const Shape& input, int threads) const {
  detail::require(check(input));
  detail::require(detail::check_threads(threads));
  return workspace_bytes(ForwardPlan(options_, input, L, sizeof(T)), threads);
}

template <class T, Layout L>
std::size_t Pool<T, L>::training_workspace_bytes(const Shape& input, int threads) const {
  const std::size_t plain = workspace_bytes(input, threads);
  const auto bytes = [&](Direction way) {
    return Training({way, options_, input, L}, threads).workspace_bytes();
  };
  return std::max(
      {plain, bytes(Direction::backward), options_.kind == PoolKind::max ? bytes(Direction::forward) : 0});
}

template <class T, Layout L>
std::string Pool<T, L>::describe(const Shape& input) const {
  detail::require(check(input));
  return ForwardPlan(options_, input, L, sizeof(T)).describe();
}

template <class T, Layout L>
std::string Pool<T, L>::describe_training(const Shape& input) const {
  detail::require(check(input));
  const auto plan = [&](Direction way) {
    return detail::pooling::TrainingPlan(way, options_, input, L).describe();
  };
  return detail::concat(options_.kind.value, " pooling, ",
                        options_.kind == PoolKind::max ? plan(Direction::forward) : "",
                        plan(Direction::backward), detail::isa.name);
}

}  // namespace winopool::inline WINOPOOL_ISA
