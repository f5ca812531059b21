// One context and queue for all tests, and a comparison of the device's pooling with the CPU's.
#pragma once

#include "pool/compare.hpp"
#include "pool/opencl.hpp"

namespace test {

inline const cl::Context& context() {
  static const cl::Context shared(wp::opencl::default_device());
  return shared;
}

inline const cl::CommandQueue& queue() {
  static const cl::CommandQueue shared(context());
  return shared;
}

template <class T, wp::Layout L>
cl::Buffer upload(const wp::Tensor<T, L>& tensor) {
  return {context(), CL_MEM_COPY_HOST_PTR, wp::detail::to_size(tensor.size()) * sizeof(T),
          const_cast<T*>(tensor.data())};
}

template <class T, wp::Layout L>
wp::Tensor<T, L> download(const cl::Buffer& buffer, const wp::Shape& shape) {
  wp::Tensor<T, L> tensor(shape, T(not_a_number));
  queue().enqueueReadBuffer(buffer, CL_TRUE, 0, wp::detail::to_size(shape.size()) * sizeof(T), tensor.data());
  return tensor;
}

/// The CPU's f32 result, so that `count_wrong` allows the device one rounding to T and no more.
template <class T, wp::Layout L>
std::vector<double> on_cpu(const wp::PoolOptions& options, const wp::Tensor<T, L>& x) {
  wp::Tensor<float, L> widened(x.shape());
  std::transform(x.begin(), x.end(), widened.begin(), [](T value) { return static_cast<float>(value); });
  return flatten(wp::Pool<float, L>(options)(widened));
}

/// Returns the plan. The output is followed by an image that must stay as it was.
template <class T, wp::Layout L>
std::string check_against_cpu(const wp::opencl::Pool<T, L>& pool, const wp::Tensor<T, L>& x) {
  const wp::Shape shape = pool.output_shape(x.shape());
  const wp::Shape longer{shape.batch + 1, shape.channels, shape.spatial};
  const wp::opencl::View input{upload(x), x.shape()};
  const wp::opencl::View output{upload(wp::Tensor<T, L>(longer, T(77))), shape};
  const std::string plan = pool.describe(input, output);
  INFO(describe(pool.options(), x.shape()) << ": " << plan);
  pool(queue(), input, output);
  std::vector<double> want = on_cpu(pool.options(), x);
  want.resize(wp::detail::to_size(longer.size()), 77);
  CHECK(count_wrong<T>(pool.options().kind, flatten(download<T, L>(output.buffer, longer)), want) == 0);
  return plan;
}

}  // namespace test
