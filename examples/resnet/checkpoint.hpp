// From a PyTorch state dictionary to the weights and bias of each convolution.
#pragma once

#include <cmath>
#include <span>
#include <stdexcept>
#include <utility>

#include "examples/resnet/safetensors.hpp"
#include "tools/common/format.hpp"
#include "wino/filters.hpp"

namespace resnet {

struct Parameters {
  wp::FilterShape shape;
  std::vector<float> weights;
  std::vector<float> bias;
};

/// Hands each tensor out once, so that what is left over shows a model of another architecture.
class Checkpoint {
 public:
  explicit Checkpoint(safetensors::Tensors tensors) : tensors_(std::move(tensors)) {}

  [[nodiscard]] bool has(const std::string& name) const { return tensors_.contains(name); }

  /// A convolution with the batch norm after it folded in: (conv(x) - mean) / sqrt(variance) * gain + bias.
  Parameters folded(const std::string& conv, const std::string& norm, std::size_t outputs, std::size_t inputs,
                    std::size_t kernel) {
    constexpr float epsilon = 1e-5F;  // PyTorch's default, which the file does not record
    std::vector<float> weights = take(conv + ".weight", {outputs, inputs, kernel, kernel});
    std::vector<float> bias = take(norm + ".bias", {outputs});
    const std::vector<float> gain = take(norm + ".weight", {outputs});
    const std::vector<float> mean = take(norm + ".running_mean", {outputs});
    const std::vector<float> variance = take(norm + ".running_var", {outputs});
    tensors_.erase(norm + ".num_batches_tracked");

    const std::size_t filter_size = inputs * kernel * kernel;
    for (std::size_t k = 0; k < outputs; ++k) {
      const float scale = gain[k] / std::sqrt(variance[k] + epsilon);
      for (float& weight : std::span(weights).subspan(k * filter_size, filter_size)) weight *= scale;
      bias[k] -= mean[k] * scale;
    }
    return {square(outputs, inputs, kernel), std::move(weights), std::move(bias)};
  }

  /// A linear layer of any number of outputs, as a 1x1 convolution.
  Parameters linear(const std::string& name, std::size_t inputs) {
    const std::size_t outputs = values(name + ".bias").size();
    return {square(outputs, inputs, 1), take(name + ".weight", {outputs, inputs}),
            take(name + ".bias", {outputs})};
  }

  void require_all_taken() const {
    if (!tensors_.empty()) refuse("it has an extra tensor, " + tensors_.begin()->first);
  }

 private:
  [[noreturn]] static void refuse(const std::string& why) {
    throw std::runtime_error("it is neither a ResNet-18 nor a ResNet-50: " + why);
  }

  static wp::FilterShape square(std::size_t outputs, std::size_t inputs, std::size_t kernel) {
    return {.outputs = wp::Index(outputs), .inputs = wp::Index(inputs), .kernel = {kernel, kernel}};
  }

  static std::string to_string(const safetensors::Shape& shape) {
    std::string text;
    for (const std::size_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
    return "(" + text + ")";
  }

  [[nodiscard]] std::vector<float> values(const std::string& name) const {
    if (!has(name)) refuse("it has no tensor " + name);
    return to_floats(name, tensors_.at(name));
  }

  std::vector<float> take(const std::string& name, const safetensors::Shape& shape) {
    std::vector<float> result = values(name);
    const safetensors::Shape found = tensors_.extract(name).mapped().shape;
    if (found != shape) refuse(name + " has shape " + to_string(found) + ", not " + to_string(shape));
    return result;
  }

  safetensors::Tensors tensors_;
};

}  // namespace resnet
