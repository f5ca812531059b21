// The winopool program: runs one layer on .npy files or on random data, and times it.
#include <cstdio>
#include <new>

#include "examples/program/run.hpp"

namespace {

/// Rewords a message of the library, whose names for some things are not the program's.
std::string in_terms_of_flags(std::string message) {
  constexpr std::pair<std::string_view, std::string_view> names[] = {
      {"typical_input", "input"},
      {"max_packed_bytes", "--max-packed-bytes"},
      {"argmax is", "--indices is"},
      {"argmax takes", "max pooling with --indices or --grad-output takes"}};
  for (const auto& [name, flag] : names)
    if (message.starts_with(name)) message.replace(0, name.size(), flag);
  return message;
}

/// Stages every output empty and discards it, so that a bad path is refused before the work.
void check_writable(const program::Flags& flags) {
  program::Outputs trial;
  for (const std::string& path :
       {flags.output, flags.pool.indices, flags.grad_input, flags.conv.grad_weights, flags.conv.grad_bias})
    if (!path.empty()) trial.add(path, std::string());
}

}  // namespace

int main(int argc, char** argv) try {
  program::Flags flags = program::parse_flags(argc, argv);
  check_writable(flags);
  program::Source input = open_input(flags);
  if (flags.dtype.empty()) flags.dtype = input.is_f16() ? "f16" : "f32";

  program::Outputs outputs;
  const program::Summary summary =
      flags.is_conv ? run_conv(input, flags, outputs) : run_pool(input, flags, outputs);
  outputs.commit();
  print(summary, flags.json);
  return 0;
} catch (const std::bad_alloc&) {
  std::fputs("winopool: out of memory\n", stderr);
  return 1;
} catch (const wp::Error& error) {
  std::fprintf(stderr, "winopool: %s\n", in_terms_of_flags(error.what()).c_str());
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "winopool: %s\n", error.what());
  return 1;
}
