// Every kind of call behind one signature, so that each stress test covers them all.
#pragma once

#include <functional>
#include <memory>

#include "tests/support/data.hpp"
#include "tools/common/pool.hpp"
#include "tools/common/transposed.hpp"

namespace test {

template <class T, wp::Layout L>
struct Operation {
  using Input = wp::View<const T, L>;
  using Output = wp::View<T, L>;

  std::string name;
  wp::Shape input;
  wp::Shape output;
  std::function<std::size_t(int threads)> workspace_bytes;
  std::function<void(Input, Output, const wp::Executor&, std::span<std::byte>)> run;

  wp::Tensor<T, L> operator()(Input x, const wp::Executor& executor = {}) const {
    wp::Tensor<T, L> y(output);
    run(x, y, executor, {});
    return y;
  }
};

template <class T, wp::Layout L, class Operator>
Operation<T, L> forward(const Operator& op, const wp::Shape& shape) {
  return {op.describe(shape), shape, op.output_shape(shape),
          [=](int threads) { return op.workspace_bytes(shape, threads); },
          [=](auto x, auto y, const auto& executor, auto workspace) {
            op(x, y, {.executor = executor, .workspace = workspace});
          }};
}

/// With a scale and a shift for each channel of each image.
template <class T, wp::Layout L>
Operation<T, L> with_input_ops(const wp::Conv<T, L>& conv, const wp::Shape& shape) {
  Operation<T, L> operation = forward<T, L>(conv, shape);
  const std::vector<float> values = Random(3).values(shape.batch * shape.channels);
  operation.name += ", with operations on the input";
  operation.run = [=](auto x, auto y, const auto& executor, auto workspace) {
    conv(x, y, {.input_scale = values, .input_shift = values, .executor = executor, .workspace = workspace});
  };
  return operation;
}

template <class T, wp::Layout L>
Operation<T, L> backward(const wp::PoolOptions& options, const wp::Shape& shape) {
  const wp::Pool<T, L> pool(options);
  const auto x = Random(1).tensor<T, L>(shape);
  const auto argmax =
      options.kind == wp::PoolKind::max ? std::make_shared<wp::Argmax>(options, shape) : nullptr;
  if (argmax) (void)pool(x, {.argmax = *argmax});
  return {"backward " + pool.describe_training(shape), pool.output_shape(shape), shape,
          [=](int threads) { return pool.training_workspace_bytes(shape, threads); },
          [=](auto dy, auto dx, const auto& executor, auto workspace) {
            typename wp::Pool<T, L>::BackwardCall call{
                .input = x, .executor = executor, .workspace = workspace};
            if (argmax) call.argmax = *argmax;
            pool.backward(dy, dx, call);
          }};
}

/// For a two-dimensional input of at least 7x7.
template <class T, wp::Layout L>
std::vector<Operation<T, L>> operations(const wp::Shape& shape) {
  const Index channels = shape.channels;
  const auto build = [&](Index outputs, Index kernel, const wp::ConvOptions& options) {
    const wp::FilterShape filters{outputs, channels / options.groups, {kernel, kernel}};
    const std::vector<float> weights = Random(2).values(filters.size());
    return wp::Conv<T, L>(wp::Filters(weights, filters), options);
  };
  const auto conv = [&](Index outputs, Index kernel, const wp::ConvOptions& options) {
    return forward<T, L>(build(outputs, kernel, options), shape);
  };
  const auto transposed = [&](Index outputs, Index kernel, const wp::ConvOptions& options) {
    const wp::FilterShape filters{outputs, channels, {kernel, kernel}};
    const std::vector<float> weights = Random(2).values(filters.size());
    return forward<T, L>(wp::TransposedConv<T, L>(wp::Filters(weights, filters), options), shape);
  };
  const auto pool = [&](const wp::PoolOptions& options) {
    return forward<T, L>(wp::Pool<T, L>(options), shape);
  };
  const wp::PoolOptions stem{.kind = wp::PoolKind::max, .kernel = 3, .stride = 2, .padding = 1};
  const wp::PoolOptions blur{.kind = wp::PoolKind::avg_exclude_pad, .kernel = 3, .stride = 1, .padding = 1};
  const wp::PoolOptions root{.kind = wp::PoolKind::l2, .kernel = 2};
  return {conv(channels + 2, 3, {.padding = 1, .typical_input = shape, .algorithm = wp::Algorithm::winograd}),
          conv(channels, 3, {.dilation = 2, .algorithm = wp::Algorithm::winograd}),
          conv(channels + 2, 3, {.stride = 2, .padding = 1}),
          conv(5, 1, {}),
          conv(channels, 3, {.padding = 1, .groups = channels}),
          conv(channels, 2, {.groups = channels}),
          conv(5, 3, {.padding = 2, .padding_mode = wp::PaddingMode::circular}),
          with_input_ops(build(5, 3,
                               {.padding = 1,
                                .padding_mode = wp::PaddingMode::reflect,
                                .input_activation = wp::relu(),
                                .algorithm = wp::Algorithm::winograd}),
                         shape),
          transposed(5, 4, {.stride = 2, .padding = 1, .algorithm = wp::Algorithm::winograd}),
          transposed(16, 2, {.stride = 2}),
          transposed(1, 2, {.stride = {1, 3}, .output_padding = {0, 1}, .groups = channels}),
          pool(stem),
          pool(blur),
          pool(root),
          pool({.kind = wp::PoolKind::max, .kernel = 2}),
          pool({.kind = wp::PoolKind::max, .kernel = 7, .stride = 1, .padding = 3}),
          backward<T, L>(stem, shape),
          backward<T, L>(blur, shape),
          backward<T, L>(root, shape)};
}

}  // namespace test
