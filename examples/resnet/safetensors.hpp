// The safetensors format: a 64-bit length, that many bytes of JSON that list the tensors, and then their
// data.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace safetensors {

using Shape = std::vector<std::size_t>;

struct Tensor {
  std::string type;  ///< such as "F32"
  Shape shape;
  std::string_view data;  ///< in the file's bytes
};

using Tensors = std::map<std::string, Tensor>;

// Both throw `std::runtime_error` with the reason, whatever is wrong with the bytes.

Tensors parse(std::string_view file);

/// The row-major values of a floating-point tensor. `name` is for errors.
std::vector<float> to_floats(const std::string& name, const Tensor& tensor);

}  // namespace safetensors
