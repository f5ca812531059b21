// Each activation beside its definition.
#pragma once

#include <algorithm>
#include <functional>

#include "tests/support/data.hpp"
#include "wino/options.hpp"

namespace test {

struct ActivationCase {
  const char* name;
  wp::Activation activation;
  std::function<double(double x, std::size_t channel)> exact;
};

inline std::vector<ActivationCase> activations(const std::vector<float>& slopes) {
  return {
      {"none", {}, [](double x, auto) { return x; }},
      {"relu", wp::relu(), [](double x, auto) { return x < 0 ? 0 : x; }},
      {"clamp", wp::clamp(-1, 6), [](double x, auto) { return std::clamp(x, -1.0, 6.0); }},
      {"leaky relu", wp::leaky_relu(0.25F), [](double x, auto) { return x < 0 ? x / 4 : x; }},
      {"prelu", wp::prelu(slopes), [slopes](double x, std::size_t c) { return x < 0 ? x * slopes[c] : x; }},
      {"sigmoid", wp::sigmoid(), [](double x, auto) { return 1 / (1 + std::exp(-x)); }},
      {"tanh", wp::tanh(), [](double x, auto) { return std::tanh(x); }},
      {"silu", wp::silu(), [](double x, auto) { return x / (1 + std::exp(-x)); }},
      {"hard swish", wp::hard_swish(), [](double x, auto) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }},
      {"gelu", wp::gelu(), [](double x, auto) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; }},
  };
}

}  // namespace test
