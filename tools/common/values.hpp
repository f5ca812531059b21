// Plain arrays of floats: making them at random, and moving them in and out of tensors.
#pragma once

#include <algorithm>
#include <random>
#include <span>
#include <vector>

#include "winopool/tensor.hpp"

namespace tools {

/// Normally distributed values, the same for the same seed.
template <class T>
void fill_normal(std::span<T> values, unsigned seed, float deviation) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal(0, deviation);
  for (T& value : values) value = T(normal(engine));
}

inline std::vector<float> normal_values(winopool::Index count, unsigned seed, float deviation = 1) {
  std::vector<float> values(static_cast<std::size_t>(count));
  fill_normal(std::span(values), seed, deviation);
  return values;
}

/// `values` holds the whole shape, in the layout's order.
template <class T, winopool::Layout L>
winopool::Tensor<T, L> to_tensor(std::span<const float> values, const winopool::Shape& shape) {
  winopool::Tensor<T, L> tensor(shape);
  std::transform(values.begin(), values.end(), tensor.begin(), [](float value) { return T(value); });
  return tensor;
}

template <class T, winopool::Layout L>
std::vector<float> to_values(const winopool::Tensor<T, L>& tensor) {
  return std::vector<float>(tensor.begin(), tensor.end());
}

}  // namespace tools
