// The example's command line.
#pragma once

#include <string>

namespace resnet {

struct Flags {
  std::string model;
  std::string image;
  std::string labels;
  std::string save_input;
  std::string save_logits;
  std::string dtype = "f32";
  int threads = 1;
  int repeat = 1;
};

/// Exits after `--help` or a bad flag.
Flags parse_flags(int argc, char** argv);

}  // namespace resnet
