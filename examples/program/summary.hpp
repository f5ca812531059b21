// What the program reports about a run.
#pragma once

#include <cstddef>
#include <string>

namespace program {

struct Summary {
  std::string plan;
  std::string output_shape;
  double setup_ms = 0;
  double run_ms = 0;
  std::size_t workspace_bytes = 0;
};

void print(const Summary& summary, bool as_json);

}  // namespace program
