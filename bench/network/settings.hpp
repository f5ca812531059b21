// The network benchmark's command line.
#pragma once

#include <string>

namespace bench::network {

struct Settings {
  std::string table;
  std::string input;
  std::string weights;
  std::string output;
  int threads = 1;
  int repeat = 11;
  bool no_hints = false;
  bool compact = false;
  bool json = false;
  bool layers = false;
};

/// Exits after --help or a mistake.
Settings parse_settings(int argc, char** argv);

}  // namespace bench::network
