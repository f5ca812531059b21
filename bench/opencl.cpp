// Times the `2d` group of pooling layers on an OpenCL device, beside the device's own copy of as many bytes.
#define CL_HPP_ENABLE_EXCEPTIONS
#include "pool/opencl.hpp"

#include <cmath>
#include <cstdio>

#include "bench/layer.hpp"
#include "tools/common/names.hpp"
#include "tools/common/pool.hpp"
#include "tools/common/text.hpp"
#include "tools/common/timing.hpp"
#include "tools/common/values.hpp"

namespace {

constexpr int repeats = 15;

double device_nanoseconds(const cl::Event& event) {
  event.wait();
  return static_cast<double>(event.getProfilingInfo<CL_PROFILING_COMMAND_END>() -
                             event.getProfilingInfo<CL_PROFILING_COMMAND_START>());
}

template <wp::Layout L>
void time_layer(const bench::Layer& layer, wp::Index batch, const cl::Context& context,
                const cl::CommandQueue& queue) {
  const wp::PoolOptions options{tools::to_pool_kind(layer.pool_kind), layer.kernel, layer.stride,
                                layer.padding};
  const wp::Shape shape{batch, layer.input.channels, layer.input.spatial};
  const auto input = tools::to_tensor<float, L>(tools::normal_values(shape.size(), 1), shape);
  const auto want = wp::Pool<float, L>(options)(input);

  const wp::opencl::Pool<float, L> pool(context, options, shape.rank());
  const wp::opencl::View x{cl::Buffer(queue, input.begin(), input.end(), true), shape};
  const wp::opencl::View y{
      cl::Buffer(context, CL_MEM_READ_WRITE, wp::detail::to_size(want.size()) * sizeof(float)), want.shape()};
  wp::Tensor<float, L> got(want.shape());
  pool(queue, x, y);
  cl::copy(queue, y.buffer, got.begin(), got.end());
  if (!std::ranges::equal(got, want, [](float a, float b) { return std::abs(a - b) <= 1e-5F; }))
    throw std::runtime_error(layer.name + " differs from the CPU's result");

  const std::size_t bytes = wp::detail::to_size(input.size() + want.size()) * sizeof(float);
  const cl::Buffer from(context, CL_MEM_READ_WRITE, bytes / 2), to(context, CL_MEM_READ_WRITE, bytes / 2);
  queue.enqueueFillBuffer(from, 1.0F, 0, bytes / 8 * 4);
  std::vector<double> pooling, copying;
  for (int i = 0; i < repeats; ++i) {
    cl::Event copied;
    queue.enqueueCopyBuffer(from, to, 0, 0, bytes / 2, nullptr, &copied);
    copying.push_back(device_nanoseconds(copied));
    pooling.push_back(device_nanoseconds(pool(queue, x, y)));
  }
  const double ours = tools::median(pooling), copy = tools::median(copying),
               moved = static_cast<double>(bytes);
  std::printf("%-20s %-6s %9.3f %8.1f %9.1f %6.0f%%  %s\n", layer.name.c_str(), to_string(L).data(),
              ours / 1e6, moved / ours, moved / copy, 100 * copy / ours, pool.describe(x, y).c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) throw std::invalid_argument("give a CSV of layers, and a batch size if not 128");
  const wp::Index batch = argc == 3 ? tools::to_number<wp::Index>("the batch size", argv[2]) : 128;
  if (batch < 1) throw std::invalid_argument("the batch size must be 1 or more");
  bench::Settings settings;
  settings.layers = argv[1];
  settings.groups = {"2d"};
  const std::vector<bench::Layer> layers = read_layers(settings);

  const cl::Device device = wp::opencl::default_device();
  const cl::Context context(device);
  const cl::CommandQueue queue(context, device, CL_QUEUE_PROFILING_ENABLE);
  std::printf("%s, f32, batch %td\n%-20s %-6s %9s %8s %9s %7s  plan\n",
              device.getInfo<CL_DEVICE_NAME>().c_str(), batch, "layer", "layout", "ms", "GB/s", "copy GB/s",
              "of copy");
  for (const bench::Layer& layer : layers) {
    time_layer<wp::nchw>(layer, batch, context, queue);
    time_layer<wp::nhwc>(layer, batch, context, queue);
  }
  return 0;
} catch (const cl::Error& error) {
  std::fprintf(stderr, "opencl: %s failed with OpenCL error %d\n", error.what(), error.err());
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "opencl: %s\n", error.what());
  return 1;
}
