// The `pool` command with `--device opencl`.
#define CL_HPP_ENABLE_EXCEPTIONS
#include "pool/opencl.hpp"

#include "examples/program/run.hpp"

namespace program {
namespace {

/// Set-up includes a first run, because drivers leave some compiling until then. Transfers are not timed.
template <class T, wp::Layout L>
Summary run_on(const cl::Device& device, const wp::PoolOptions& options, Source& input, const Flags& flags,
               Outputs& outputs) {
  const cl::Context context(device);
  const cl::CommandQueue queue(context, device);
  std::optional<wp::opencl::Pool<T, L>> pool;
  double setup_ms = tools::milliseconds([&] { pool.emplace(context, options, input.shape().rank()); });

  auto x = input.tensor<T, L>();
  wp::Tensor<T, L> y(pool->output_shape(x.shape()), T(0));
  const auto bytes = [](const auto& tensor) { return static_cast<std::size_t>(tensor.size()) * sizeof(T); };
  const auto upload = [&](wp::Tensor<T, L>& tensor) -> wp::opencl::View {
    if (tensor.size() == 0) return {cl::Buffer(), tensor.shape()};
    return {cl::Buffer(context, CL_MEM_COPY_HOST_PTR, bytes(tensor), tensor.data()), tensor.shape()};
  };
  const wp::opencl::View from = upload(x), to = upload(y);
  const auto run = [&] { (*pool)(queue, from, to).wait(); };
  setup_ms += tools::milliseconds(run);
  const double run_ms = tools::median_milliseconds(flags.repeat, run);

  if (y.size() > 0) queue.enqueueReadBuffer(to.buffer, CL_TRUE, 0, bytes(y), y.data());
  save(y, flags.output, outputs);
  return {pool->describe(from, to) + ", " + device.getInfo<CL_DEVICE_NAME>(), to_string(y.shape()), setup_ms,
          run_ms};
}

}  // namespace

Summary run_opencl(const wp::PoolOptions& options, Source& input, const Flags& flags, Outputs& outputs) try {
  std::string refused;
  if (!flags.pool.indices.empty()) refused += ", --indices";
  if (!flags.grad_output.empty()) refused += ", --grad-output, --grad-input";
  if (flags.threads != 1) refused += ", --threads";
  if (!refused.empty()) throw std::invalid_argument("--device opencl does not support" + refused.substr(1));

  return tools::with_format(flags.dtype, flags.layout, [&]<class T, wp::Layout L>() {
    input.check_range<T>();
    return run_on<T, L>(wp::opencl::default_device(), options, input, flags, outputs);
  });
} catch (const cl::Error& error) {
  throw wp::Error(std::string(error.what()) + " failed with OpenCL error " + std::to_string(error.err()));
}

}  // namespace program
