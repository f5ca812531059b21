// Stands in for opencl.cpp in a build without OpenCL.
#include "examples/program/run.hpp"

namespace program {

Summary run_opencl(const wp::PoolOptions& /*options*/, Source& /*input*/, const Flags& /*flags*/,
                   Outputs& /*outputs*/) {
  throw std::runtime_error(
      "--device opencl is not available, because this program was built without OpenCL: see docs/opencl.md");
}

}  // namespace program
