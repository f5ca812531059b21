// The benchmark's command line.
#pragma once

#include <string>
#include <vector>

namespace bench {

struct Settings {
  std::string layers;
  std::string csv;
  std::string mode = "compare";
  std::vector<std::string> groups;
  std::vector<std::string> names;
  std::string layout = "nhwc";
  std::string dtype = "f32";
  std::string input = "normal";
  std::string gradient = "normal";
  int batch = 0;  ///< 0 for each layer's own
  int threads = 1;
  double budget_ms = 250;
  std::string algorithm = "auto";
  std::vector<int> tile;
  std::string padding_mode = "zeros";
  std::string input_activation = "none";
  bool input_affine = false;
  bool f16_arithmetic = false;
  bool training = false;
  bool alone = false;
  bool square_tiles = false;

  [[nodiscard]] bool has_input_operations() const { return input_affine || input_activation != "none"; }
  /// Whether a convolution does more to its input than pad it with zeros.
  [[nodiscard]] bool is_fused() const { return has_input_operations() || padding_mode != "zeros"; }
};

/// Exits after printing help or a usage error.
Settings parse_settings(int argc, char** argv);

}  // namespace bench
