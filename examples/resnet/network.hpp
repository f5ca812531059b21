// ResNet-18 or ResNet-50 as a list of winopool calls. Building it plans every layer, so that running it
// allocates nothing.
#pragma once

#include <array>
#include <functional>

#include "examples/resnet/checkpoint.hpp"
#include "tools/common/conv.hpp"
#include "tools/common/pool.hpp"
#include "tools/common/threads.hpp"
#include "winopool/convert.hpp"

namespace resnet {

using Image = wp::Tensor<float, wp::nchw>;

struct Layer {
  std::string name;
  std::string plan;
  std::function<void()> run;
};

/// One convolution of a residual block.
struct Step {
  std::size_t kernel;
  std::size_t expansion = 1;  ///< its channels over the stage's width
  bool takes_stride = false;
};

struct Architecture {
  std::vector<Step> block;
  std::array<int, 4> blocks_in_stage;
};

/// Only ResNet-50 has a third convolution in a block.
inline Architecture architecture_of(const Checkpoint& checkpoint) {
  if (checkpoint.has("layer1.0.conv3.weight"))
    return {{{.kernel = 1}, {.kernel = 3, .takes_stride = true}, {.kernel = 1, .expansion = 4}},
            {3, 4, 6, 3}};
  return {{{.kernel = 3, .takes_stride = true}, {.kernel = 3}}, {2, 2, 2, 2}};
}

template <class T>
class Network {
 public:
  Network(Checkpoint checkpoint, const wp::Shape& input, int threads) : threads_(threads), input_(input) {
    // No output is larger than the first layer's, once the image is rounded up to the network's stride of 32.
    const wp::Shape largest{1, 64, {(input.spatial[0] + 31) / 32 * 16, (input.spatial[1] + 31) / 32 * 16}};
    for (Tensor& buffer : buffers_) buffer = Tensor(largest);

    View x = add_conv("conv1", checkpoint.folded("conv1", "bn1", 64, 3, 7), input_, buffers_[0],
                      {.stride = 2, .padding = 3, .activation = wp::relu()});
    x = add_pool("maxpool", x, {.kind = wp::PoolKind::max, .kernel = 3, .stride = 2, .padding = 1});
    const Architecture architecture = architecture_of(checkpoint);
    for (std::size_t stage = 1; const int blocks : architecture.blocks_in_stage) {
      for (int i = 0; i < blocks; ++i)
        x = add_block(checkpoint, "layer" + std::to_string(stage) + "." + std::to_string(i) + ".",
                      architecture.block, x, 32U << stage, /*stride=*/stage > 1 && i == 0 ? 2 : 1);
      ++stage;
    }
    x = add_pool("global_pool", x, {.kind = wp::PoolKind::avg_exclude_pad, .adaptive = 1});

    const Parameters classifier = checkpoint.linear("fc", channels(x));
    logits_ = Tensor({1, classifier.shape.outputs, {1, 1}});
    add_conv("fc", classifier, x, logits_, {});
    checkpoint.require_all_taken();
  }
  // The layers point into this object.
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  [[nodiscard]] std::size_t classes() const { return static_cast<std::size_t>(logits_.shape().channels); }

  /// To classify an image, set it, run the layers in order, and read the logits.
  void set_input(const Image& image) { wp::convert(image.view(), input_.view()); }
  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }
  [[nodiscard]] std::vector<float> logits() const { return {logits_.begin(), logits_.end()}; }

 private:
  using Tensor = wp::Tensor<T, wp::nhwc>;
  using View = wp::View<T, wp::nhwc>;

  static std::size_t channels(const View& x) { return static_cast<std::size_t>(x.shape().channels); }

  /// A chain of convolutions, each with a ReLU. The last adds the shortcut first, and overwrites it.
  View add_block(Checkpoint& checkpoint, const std::string& name, const std::vector<Step>& steps, View x,
                 std::size_t width, int stride) {
    const auto add_step = [&](std::size_t i, View input, View memory, View residual) {
      const Step& step = steps[i];
      const std::string conv = name + "conv" + std::to_string(i + 1);
      const Parameters parameters = checkpoint.folded(conv, name + "bn" + std::to_string(i + 1),
                                                      width * step.expansion, channels(input), step.kernel);
      return add_conv(conv, parameters, input, memory,
                      {.stride = step.takes_stride ? stride : 1,
                       .padding = wp::Index(step.kernel / 2),
                       .activation = wp::relu()},
                      residual);
    };
    View hidden = x;
    for (std::size_t i = 0; i + 1 < steps.size(); ++i) hidden = add_step(i, hidden, spare(x, hidden), {});
    if (const std::size_t outputs = width * steps.back().expansion; outputs != channels(x))
      x = add_conv(name + "downsample",
                   checkpoint.folded(name + "downsample.0", name + "downsample.1", outputs, channels(x), 1),
                   x, spare(x, hidden), {.stride = stride});
    return add_step(steps.size() - 1, hidden, x, /*residual=*/x);
  }

  /// The output goes to the start of `memory`.
  View add_conv(const std::string& name, const Parameters& parameters, View x, View memory,
                wp::ConvOptions options, View residual = {}) {
    options.typical_input = x.shape();
    const wp::Conv<T, wp::nhwc> conv(wp::Filters(parameters.weights, parameters.shape), parameters.bias,
                                     options);
    return add(name, conv, x, memory, wp::ConvCall<T, wp::nhwc>{.residual = residual});
  }

  View add_pool(const std::string& name, View x, const wp::PoolOptions& options) {
    return add(name, wp::Pool<T, wp::nhwc>(options), x, spare(x), wp::PoolCall<T, wp::nhwc>{});
  }

  template <class Operator, class Call>
  View add(const std::string& name, const Operator& op, View x, View memory, Call call) {
    const View y(memory.data(), op.output_shape(x.shape()));
    workspace_.resize(std::max(workspace_.size(), op.workspace_bytes(x.shape(), threads_)));
    call.executor = tools::executor(threads_);
    layers_.push_back({name, op.describe(x.shape()), [=, this]() mutable {
                         call.workspace = workspace_;
                         op(x, y, call);
                       }});
    return y;
  }

  /// A buffer that holds neither tensor. Three serve the whole network, and so stay in the cache.
  View spare(View live, View also_live = {}) {
    return *std::ranges::find_if(buffers_, [&](const Tensor& buffer) {
      return buffer.data() != live.data() && buffer.data() != also_live.data();
    });
  }

  int threads_;
  Tensor input_;
  std::array<Tensor, 3> buffers_;
  Tensor logits_;
  std::vector<std::byte> workspace_;
  std::vector<Layer> layers_;
};

}  // namespace resnet
