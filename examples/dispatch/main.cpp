// One program for every x86-64 processor, which picks AVX-512, AVX2 or SSE2 at run time.
//
// Linking the three builds of layer.cpp would not do. They share inline functions of Eigen and the standard
// library, of which the linker keeps any one copy, and all their static initialisers would run at start-up.
// So each is a library of its own, and only the one that suits the processor is loaded.
#include <dlfcn.h>

#include <cstdio>
#include <vector>

#include "layer.hpp"

namespace {

const char* best_library() {
  if (__builtin_cpu_supports("x86-64-v4")) return "liblayer-x86-64-v4.so";
  if (__builtin_cpu_supports("x86-64-v3")) return "liblayer-x86-64-v3.so";
  return "liblayer-x86-64.so";
}

}  // namespace

int main() {
  void* library = dlopen(best_library(), RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != nullptr ? dlsym(library, "run_layer") : nullptr;
  if (symbol == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    return 1;
  }

  constexpr int side = 12;
  constexpr int channels = 32;
  const std::vector<float> input(side * side * channels, 1.0F);
  const std::vector<float> weights(channels * channels * 3 * 3, 0.5F);
  std::vector<float> output(input.size());
  reinterpret_cast<decltype(&run_layer)>(symbol)(input.data(), weights.data(), output.data(), side, channels);
  std::printf("corner: %.1f\n", output[0]);  // 32 * 4 * 0.5 = 64
}
