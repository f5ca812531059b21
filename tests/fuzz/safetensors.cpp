// Any bytes are either refused with a reason, or give tensors that lie in the file and fill their shapes.
#include "examples/resnet/safetensors.hpp"

#include <cassert>
#include <numeric>
#include <stdexcept>

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) try {
  for (const auto& [name, tensor] : safetensors::parse({bytes, size})) {
    assert(tensor.data.data() >= bytes && tensor.data.data() + tensor.data.size() <= bytes + size);
    const std::vector<float> values = to_floats(name, tensor);
    assert(values.size() ==
           std::accumulate(tensor.shape.begin(), tensor.shape.end(), std::size_t{1}, std::multiplies()));
  }
  return 0;
} catch (const std::runtime_error&) {
  return 0;
}
