// Max, average and L2 pooling over one to three spatial axes.
#pragma once

#include <span>
#include <string>

#include "pool/forward.hpp"
#include "pool/options.hpp"
#include "winopool/executor.hpp"
#include "winopool/footprint.hpp"
#include "winopool/tensor.hpp"

namespace winopool {

/// The optional arguments of one call.
struct PoolCall {
  Executor executor = {};
  std::span<std::byte> workspace = {};  ///< `workspace_bytes` long, at any alignment; allocated if left out
};

}  // namespace winopool

namespace winopool::inline WINOPOOL_ISA {

/// Immutable once built. It takes any input size, and many threads may call it at once.
template <class T, Layout L>
class Pool {
  static_assert(Element<T>, "wp::Pool's element type must be float, wp::f16 or wp::bf16");

 public:
  explicit Pool(const PoolOptions& options) : options_(options) { detail::require(check(options)); }

  /// Why the constructor would throw, if it would.
  [[nodiscard]] static Refusal check(const PoolOptions& options) { return detail::check_pooling(options, 0); }
  /// Why the call would throw, if it would.
  [[nodiscard]] Refusal check(View<const T, L> x, View<T, L> y, const PoolCall& call = {}) const;

  [[nodiscard]] Tensor<T, L> operator()(View<const T, L> x, const PoolCall& call = {}) const;
  /// Allocates nothing if it is given a workspace.
  void operator()(View<const T, L> x, View<T, L> y, const PoolCall& call = {}) const;

  [[nodiscard]] const PoolOptions& options() const { return options_; }
  [[nodiscard]] Shape output_shape(const Shape& input) const;
  [[nodiscard]] std::size_t workspace_bytes(const Shape& input, int threads = 1) const;
  /// The method, tile and instruction set, in words.
  [[nodiscard]] std::string describe(const Shape& input) const;

 private:
  using Plan = detail::pooling::Plan;

  static Index workers(const Plan& plan, Index threads) {
    return detail::useful_workers(plan.cycles(), std::min(threads, plan.tiles()));
  }
  static std::size_t workspace_bytes(const Plan& plan, Index threads) {
    return plan.tiles() == 0 ? 0 : detail::Scratch::bytes(plan.scratch_bytes(), workers(plan, threads));
  }

  PoolOptions options_;
};

template <class T, Layout L>
Refusal Pool<T, L>::check(View<const T, L> x, View<T, L> y, const PoolCall& call) const {
  if (auto refusal = detail::check_view("input", x)) return refusal;
  if (auto refusal = detail::check_pooling(options_, x.shape())) return refusal;
  if (auto refusal = detail::check_output("output", y, detail::pooled_shape(options_, x.shape())))
    return refusal;
  if (auto refusal = detail::check_disjoint({{"output", y}, {"workspace", call.workspace}}, {{"input", x}}))
    return refusal;
  return detail::Scratch::check(
      call.workspace, workspace_bytes(Plan(options_, x.shape(), L, sizeof(T)), call.executor.workers()));
}

template <class T, Layout L>
Tensor<T, L> Pool<T, L>::operator()(View<const T, L> x, const PoolCall& call) const {
  Tensor<T, L> y(output_shape(x.shape()));
  (*this)(x, y.view(), call);
  return y;
}

template <class T, Layout L>
void Pool<T, L>::operator()(View<const T, L> x, View<T, L> y, const PoolCall& call) const {
  detail::require(check(x, y, call));
  if (x.shape().batch == 0) return;
  const Plan plan(options_, x.shape(), L, sizeof(T));
  const Index count = workers(plan, call.executor.workers());
  const detail::Scratch scratch(call.workspace, plan.scratch_bytes(), count);
  if constexpr (Element<T>) {  // so that a wrong type gives the assertion above and nothing more
    call.executor.run(count, [&](int worker) {
      detail::pooling::forward<L>(plan, detail::Grid<const T>(x), detail::Grid<T>(y),
                                  detail::share(plan.tiles(), count, worker), scratch[worker]);
    });
  }
}

template <class T, Layout L>
Shape Pool<T, L>::output_shape(const Shape& input) const {
  detail::require(detail::check_pooling(options_, input));
  return detail::pooled_shape(options_, input);
}

template <class T, Layout L>
std::size_t Pool<T, L>::workspace_bytes(const Shape& input, int threads) const {
  detail::require(detail::check_pooling(options_, input));
  if (threads < 1) detail::fail(detail::concat("threads is ", threads, ", but must be 1 or more"));
  return workspace_bytes(Plan(options_, input, L, sizeof(T)), threads);
}

template <class T, Layout L>
std::string Pool<T, L>::describe(const Shape& input) const {
  detail::require(detail::check_pooling(options_, input));
  return Plan(options_, input, L, sizeof(T)).describe();
}

}  // namespace winopool::inline WINOPOOL_ISA
