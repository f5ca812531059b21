// Arm Compute Library as a contender: 2-D layers in NHWC and f32, on one thread.
#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "bench/arm/subject.hpp"

// The library has a namespace `requires`, so it comes after the headers that need the keyword.
#define requires acl_requires
#include <arm_compute/runtime/NEON/NEScheduler.h>
#include <arm_compute/runtime/NEON/functions/NEConvolutionLayer.h>
#include <arm_compute/runtime/NEON/functions/NEDepthwiseConvolutionLayer.h>
#include <arm_compute/runtime/NEON/functions/NEPoolingLayer.h>
#include <arm_compute/runtime/NEON/functions/NEWinogradConvolutionLayer.h>
#include <arm_compute/runtime/Tensor.h>
#undef requires

namespace bench {
namespace {

namespace acl = arm_compute;

struct Operation {
  acl::Tensor input, weights, bias, output;
  std::unique_ptr<acl::IFunction> function;
  std::string name;

  template <class Function, class... Arguments>
  void configure(const char* function_name, const Arguments&... arguments) {
    auto made = std::make_unique<Function>();
    made->configure(&input, arguments...);
    function = std::move(made);
    name = function_name;
  }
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

/// A layer with groups must be depthwise.
void configure_conv(Operation& op, const Layer& layer, const Operands& operands) {
  const wp::Index filters = layer.output.channels;
  describe(op.weights, layer.groups > 1 ? wp::Shape{1, filters, layer.kernel}
                                        : wp::Shape{filters, layer.input.channels, layer.kernel});
  describe(op.bias, {1, filters, {1, 1}});
  const auto configure = [&]<class Function>(const char* name, const auto&... more) {
    op.configure<Function>(name, &op.weights, &op.bias, &op.output, steps_of(layer), more...);
  };
  if (layer.groups > 1)
    configure.operator()<acl::NEDepthwiseConvolutionLayer>("NEDepthwiseConvolutionLayer");
  else if (layer.kernel.volume() == 1 || layer.stride.volume() > 1)
    configure.operator()<acl::NEConvolutionLayer>("NEConvolutionLayer");
  else
    configure.operator()<acl::NEWinogradConvolutionLayer>("NEWinogradConvolutionLayer",
                                                          acl::ActivationLayerInfo(),
                                                          /*enable_fast_math=*/true);
  fill(op.weights, operands.weights, narrow(layer.kernel.volume()));
  fill(op.bias, operands.bias);
}

void configure_pool(Operation& op, const Layer& layer) {
  const acl::PoolingLayerInfo info(layer.pool_kind == "max" ? acl::PoolingType::MAX : acl::PoolingType::AVG,
                                   acl::Size2D(narrow(layer.kernel[1]), narrow(layer.kernel[0])),
                                   acl::DataLayout::NHWC, steps_of(layer),
                                   /*exclude_padding=*/layer.pool_kind != "avg-include-pad");
  op.configure<acl::NEPoolingLayer>("NEPoolingLayer", &op.output, info);
}

}  // namespace

Contender subject(const Layer& layer, const Operands& operands, const Settings& /*settings*/) {
  acl::NEScheduler::get().set_num_threads(1);
  const auto op = std::make_shared<Operation>();
  describe(op->input, layer.input);
  describe(op->output, layer.output);
  if (layer.is_conv())
    configure_conv(*op, layer, operands);
  else
    configure_pool(*op, layer);
  fill(op->input, operands.input);
  op->output.allocator()->allocate();
  op->function->run();  // the first run transforms and packs the weights
  return {.plan = op->name,
          .run = [op] { op->function->run(); },
          .output = [op] { return to_values(op->output); }};
}

}  // namespace bench
