#include "examples/program/summary.hpp"

#include <cstdio>
#include <nlohmann/json.hpp>

namespace program {

void print(const Summary& summary, bool as_json) {
  if (as_json) {
    const nlohmann::json line{{"setup_ms", summary.setup_ms},
                              {"run_ms", summary.run_ms},
                              {"plan", summary.plan},
                              {"workspace_bytes", summary.workspace_bytes}};
    std::puts(line.dump().c_str());
  } else {
    std::printf(
        "plan       %s\noutput     %s\nset-up     %.3f ms\nrun        %.3f ms\nworkspace  %zu bytes\n",
        summary.plan.c_str(), summary.output_shape.c_str(), summary.setup_ms, summary.run_ms,
        summary.workspace_bytes);
  }
}

}  // namespace program
