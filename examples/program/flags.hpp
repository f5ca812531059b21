// The program's command line, as typed. An empty string is a flag that was not given.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace program {

struct ConvFlags {
  std::string weights;
  std::ptrdiff_t filters = 0;
  std::string bias;
  std::ptrdiff_t groups = 1;
  bool transposed = false;
  std::string output_padding = "0";
  std::string padding_mode = "zeros";
  std::string input_activation = "none";
  std::string input_scale;
  std::string input_shift;
  std::string residual;
  float residual_scale = 1;
  bool residual_after_activation = false;
  std::string activation = "none";
  std::string algorithm = "auto";
  std::string tile;
  std::optional<std::size_t> max_packed_bytes;
  bool f16_arithmetic = false;
  std::string grad_weights;
  std::string grad_bias;
};

struct PoolFlags {
  std::string kind;
  bool global = false;
  std::string adaptive;
  bool ceil = false;
  std::string indices;
  std::string device = "cpu";
};

struct Flags {
  bool is_conv = false;
  std::string input;
  std::string shape;
  std::string output;
  std::string grad_output;
  std::string grad_input;
  std::string layout = "nchw";
  std::string dtype;
  std::string kernel;
  std::string stride;
  std::string dilation = "1";
  std::string padding = "0";
  int threads = 1;
  int repeat = 1;
  bool json = false;
  ConvFlags conv;
  PoolFlags pool;
};

/// Exits after printing help (status 0) or a usage error (status 2).
Flags parse_flags(int argc, char** argv);

}  // namespace program
