// Seeded test data, and comparisons with plain arrays of doubles.
#pragma once

#include <cmath>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "winopool/detail/element.hpp"
#include "winopool/tensor.hpp"

namespace wp = winopool;

namespace test {

using wp::Index;

/// An element type with a layout, for TEMPLATE_TEST_CASE.
template <class T, wp::Layout L>
struct Format {
  using Element = T;
  static constexpr wp::Layout layout = L;
};
using F32Nchw = Format<float, wp::nchw>;
using F32Nhwc = Format<float, wp::nhwc>;
using F16Nchw = Format<wp::f16, wp::nchw>;
using F16Nhwc = Format<wp::f16, wp::nhwc>;
using Bf16Nchw = Format<wp::bf16, wp::nchw>;
using Bf16Nhwc = Format<wp::bf16, wp::nhwc>;
#define ALL_FORMATS test::F32Nchw, test::F32Nhwc, test::F16Nchw, test::F16Nhwc, test::Bf16Nchw, test::Bf16Nhwc

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  /// From `low` to `high`, both included.
  Index between(Index low, Index high) { return std::uniform_int_distribution<Index>(low, high)(engine_); }
  bool one_in(Index n) { return between(1, n) == 1; }
  Index pick(std::initializer_list<Index> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  float normal() { return normal_(engine_); }

  std::vector<float> values(Index count, float scale = 1) {
    std::vector<float> result(static_cast<std::size_t>(count));
    for (float& value : result) value = scale * normal();
    return result;
  }

  template <class T, wp::Layout L>
  wp::Tensor<T, L> tensor(const wp::Shape& shape) {
    wp::Tensor<T, L> result(shape);
    for (T& value : result) value = T(normal());
    return result;
  }

 private:
  std::mt19937 engine_;
  std::normal_distribution<float> normal_;
};

/// A view's elements as doubles, in NCHW order.
template <class T, wp::Layout L>
std::vector<double> flatten(const wp::View<T, L>& view) {
  const wp::Shape& shape = view.shape();
  std::vector<double> result;
  for (Index i = 0; i < shape.size(); ++i) {
    Index rest = i;
    Index offset = 0;
    for (Index axis = shape.rank() - 1; axis >= 0; rest /= shape.spatial[axis--])
      offset += rest % shape.spatial[axis] * view.strides().spatial[axis];
    offset += rest % shape.channels * view.strides().channel + rest / shape.channels * view.strides().batch;
    result.push_back(static_cast<double>(view.data()[offset]));
  }
  return result;
}
template <class T, wp::Layout L>
std::vector<double> flatten(const wp::Tensor<T, L>& tensor) {
  return flatten(tensor.view());
}

/// Relative L2 error. It is infinite unless the sizes, NaNs and infinities all match.
inline double relative_error(const std::vector<double>& got, const std::vector<double>& want) {
  if (got.size() != want.size()) return INFINITY;
  double error = 0;
  double norm = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (std::isfinite(want[i]) && std::isfinite(got[i])) {
      error += (got[i] - want[i]) * (got[i] - want[i]);
      norm += want[i] * want[i];
    } else if (std::isnan(want[i]) ? !std::isnan(got[i]) : got[i] != want[i]) {
      return INFINITY;
    }
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

/// The error of merely rounding the exact answer to T.
template <class T>
double rounding_error(const std::vector<double>& exact) {
  std::vector<double> rounded = exact;
  for (double& value : rounded) value = static_cast<double>(T(static_cast<float>(value)));
  return relative_error(rounded, exact);
}

template <class T, wp::Layout L>
bool same_bits(const wp::Tensor<T, L>& a, const wp::Tensor<T, L>& b) {
  return a.shape() == b.shape() &&
         std::memcmp(a.data(), b.data(), static_cast<std::size_t>(a.size()) * sizeof(T)) == 0;
}

/// The message of the `wp::Error` that `action` throws, or an empty string.
template <class Action>
std::string error_from(const Action& action) {
  try {
    action();
  } catch (const wp::Error& error) {
    return error.what();
  }
  return {};
}

inline bool mentions(const std::string& message, std::string_view word) {
  return message.find(word) != std::string::npos;
}

/// A pool that runs its shares backwards on the calling thread, to show that no result depends on the split.
struct BackwardsPool {
  int count;

  [[nodiscard]] int workers() const { return count; }
  template <class Task>
  void run(int shares, Task task) const {
    for (int i = shares - 1; i >= 0; --i) task(i);
  }
};

}  // namespace test
