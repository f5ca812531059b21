// The winopool program: runs one layer on .npy files or on random data, and times it.
#include <cstdio>
#include <new>

#include "examples/program/run.hpp"

int main(int argc, char** argv) try {
  program::Flags flags = program::parse_flags(argc, argv);
  const program::Activations input = read_input(flags);
  if (flags.dtype.empty()) flags.dtype = input.is_f16 ? "f16" : "f32";

  program::Outputs outputs;
  const program::Summary summary =
      flags.is_conv ? run_conv(input, flags, outputs) : run_pool(input, flags, outputs);
  outputs.commit();
  print(summary, flags.json);
  return 0;
} catch (const std::bad_alloc&) {
  std::fputs("winopool: out of memory\n", stderr);
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "winopool: %s\n", error.what());
  return 1;
}
