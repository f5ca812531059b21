// What flags and CSV files call the activations.
#pragma once

#include <string>
#include <vector>

#include "tools/common/text.hpp"
#include "wino/options.hpp"

namespace tools {

/// From such as "relu" or "clamp:0:6". `what` names the text in the error, and `others` continues the
/// error's list with those that the caller reads itself.
inline winopool::Activation to_activation(const std::string& what, const std::string& text,
                                          const std::string& others = "") {
  const std::vector<std::string> parts = split(text, ':');
  const auto number = [&](std::size_t i) { return to_number<float>(what, parts[i]); };
  if (parts[0] == "leaky-relu" && parts.size() == 2) return winopool::leaky_relu(number(1));
  if (parts[0] == "clamp" && parts.size() == 3) return winopool::clamp(number(1), number(2));
  if (text == "none") return {};
  if (text == "relu") return winopool::relu();
  if (text == "sigmoid") return winopool::sigmoid();
  if (text == "tanh") return winopool::tanh();
  if (text == "silu") return winopool::silu();
  if (text == "hard-swish") return winopool::hard_swish();
  if (text == "gelu") return winopool::gelu();
  throw std::invalid_argument(what + " is '" + text +
                              "', but must be one of none, relu, clamp:LOW:HIGH, leaky-relu:SLOPE, sigmoid, "
                              "tanh, silu, hard-swish, gelu" +
                              others);
}

}  // namespace tools
