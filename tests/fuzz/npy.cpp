// Any bytes are either refused with a reason, or give an array that survives being written and read again.
#include "examples/program/npy.hpp"

#include <cassert>
#include <cmath>
#include <numeric>

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  npy::Array array;
  try {
    array = npy::parse({bytes, size});
  } catch (const std::runtime_error&) {
    return 0;
  }
  assert(array.values.size() ==
         std::accumulate(array.shape.begin(), array.shape.end(), std::size_t{1}, std::multiplies()));
  const npy::Array again = npy::parse(npy::serialise(array));
  assert(again.shape == array.shape && again.is_f16 == array.is_f16);
  assert(std::ranges::equal(again.values, array.values,
                            [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }));
  return 0;
}
