// Arm Compute Library as a contender: 2-D layers in NHWC and f32, on one thread.
#include <arm_compute/runtime/NEON/NEScheduler.h>
#include <arm_compute/runtime/NEON/functions/NEPoolingLayer.h>
#include <arm_compute/runtime/NEON/functions/NEWinogradConvolutionLayer.h>
#include <arm_compute/runtime/Tensor.h>

#include <algorithm>
#include <memory>

#include "bench/arm/subject.hpp"

namespace bench {
namespace {

namespace acl = arm_compute;

struct Operation {
  acl::Tensor input, weights, bias, output;
  acl::NEWinogradConvolutionLayer conv;
  acl::NEPoolingLayer pool;
};

unsigned narrow(wp::Index value) { return static_cast<unsigned>(value); }

void describe(acl::Tensor& tensor, const wp::Shape& shape) {
  acl::TensorInfo info(acl::TensorShape(narrow(shape.channels), narrow(shape.spatial[1]),
                                        narrow(shape.spatial[0]), narrow(shape.batch)),
                       1, acl::DataType::F32);
  tensor.allocator()->init(info.set_data_layout(acl::DataLayout::NHWC));
}

/// Calls `body(pixel, channels, number)` for each pixel, since the library may pad between them.
template <class Body>
void for_each_pixel(const acl::Tensor& tensor, const Body& body) {
  const acl::TensorShape& shape = tensor.info()->tensor_shape();
  for (std::size_t number = 0; number < shape.total_size() / shape[0]; ++number) {
    const acl::Coordinates at = acl::index2coords(shape, static_cast<int>(number * shape[0]));
    body(reinterpret_cast<float*>(tensor.ptr_to_element(at)), shape[0], number);
  }
}

/// `values` holds blocks of `taps` by channels, with the channels outermost: NHWC for 1, and else OIHW.
void fill(acl::Tensor& tensor, const std::vector<float>& values, std::size_t taps = 1) {
  tensor.allocator()->allocate();
  for_each_pixel(tensor, [&](float* pixel, std::size_t channels, std::size_t number) {
    for (std::size_t c = 0; c < channels; ++c)
      pixel[c] = values[(number / taps * channels + c) * taps + number % taps];
  });
}

std::vector<float> to_values(const acl::Tensor& tensor) {
  std::vector<float> values;
  for_each_pixel(tensor, [&](const float* pixel, std::size_t channels, std::size_t /*number*/) {
    values.insert(values.end(), pixel, pixel + channels);
  });
  return values;
}

acl::PadStrideInfo steps_of(const Layer& layer) {
  return {narrow(layer.stride[1]), narrow(layer.stride[0]), narrow(layer.padding[1]),
          narrow(layer.padding[0])};
}

acl::IFunction& configure_conv(Operation& op, const Layer& layer, const Operands& operands) {
  describe(op.weights, {layer.output.channels, layer.input.channels, layer.kernel});
  describe(op.bias, {1, layer.output.channels, {1, 1}});
  op.conv.configure(&op.input, &op.weights, &op.bias, &op.output, steps_of(layer), {},
                    /*enable_fast_math=*/true);
  fill(op.weights, operands.weights, narrow(layer.kernel.volume()));
  fill(op.bias, operands.bias);
  return op.conv;
}

acl::IFunction& configure_pool(Operation& op, const Layer& layer) {
  const acl::PoolingLayerInfo info(layer.pool_kind == "max" ? acl::PoolingType::MAX : acl::PoolingType::AVG,
                                   acl::Size2D(narrow(layer.kernel[1]), narrow(layer.kernel[0])),
                                   acl::DataLayout::NHWC, steps_of(layer),
                                   /*exclude_padding=*/layer.pool_kind != "avg-include-pad");
  op.pool.configure(&op.input, &op.output, info);
  return op.pool;
}

}  // namespace

Contender subject(const Layer& layer, const Operands& operands, const Settings& /*settings*/) {
  acl::NEScheduler::get().set_num_threads(1);
  const auto op = std::make_shared<Operation>();
  describe(op->input, layer.input);
  describe(op->output, layer.output);
  acl::IFunction& function =
      layer.is_conv() ? configure_conv(*op, layer, operands) : configure_pool(*op, layer);
  fill(op->input, operands.input);
  op->output.allocator()->allocate();
  function.run();  // the first run transforms and packs the weights
  return {.plan = layer.is_conv() ? "NEWinogradConvolutionLayer" : "NEPoolingLayer",
          .run = [op, &function] { function.run(); },
          .output = [op] { return to_values(op->output); }};
}

}  // namespace bench
