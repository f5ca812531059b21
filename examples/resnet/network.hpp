// ResNet-18 as a list of winopool calls. Building it plans every layer, so that running it allocates nothing.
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

template <class T>
class Network {
 public:
  Network(Checkpoint checkpoint, const wp::Shape& input, int threads) : threads_(threads), input_(input) {
    // The first layer's output is the largest, once the image is rounded up to the network's stride of 32.
    const wp::Shape largest{1, 64, {(input.spatial[0] + 31) / 32 * 16, (input.spatial[1] + 31) / 32 * 16}};
    for (Tensor& buffer : buffers_) buffer = Tensor(largest);

    View x = add_conv("conv1", checkpoint.folded("conv1", "bn1", 64, 3, 7), input_, buffers_[0],
                      {.stride = 2, .padding = 3, .activation = wp::relu()});
    x = add_pool("maxpool", x, {.kind = wp::PoolKind::max, .kernel = 3, .stride = 2, .padding = 1});
    for (int stage = 1; stage <= 4; ++stage) {
      const std::string name = "layer" + std::to_string(stage);
      x = add_block(checkpoint, name + ".0.", x, 32U << stage);
      x = add_block(checkpoint, name + ".1.", x, 32U << stage);
    }
    x = add_pool("global_pool", x, {.kind = wp::PoolKind::avg_exclude_pad, .adaptive = 1});

    const Parameters classifier = checkpoint.linear("fc", 512);
    logits_ = Tensor({1, classifier.shape.outputs, {1, 1}});
    add_conv("fc", classifier, x, logits_, {});
    checkpoint.require_all_taken();
  }
  // The layers point into this object.
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  /// To classify an image, set it, run the layers in order, and read the logits.
  void set_input(const Image& image) { wp::convert(image.view(), input_.view()); }
  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }
  [[nodiscard]] std::vector<float> logits() const { return {logits_.begin(), logits_.end()}; }

 private:
  using Tensor = wp::Tensor<T, wp::nhwc>;
  using View = wp::View<T, wp::nhwc>;

  /// relu(conv2(relu(conv1(x))) + shortcut(x)). A block that adds channels also halves the height and width.
  View add_block(Checkpoint& checkpoint, const std::string& name, View x, std::size_t channels) {
    const auto inputs = static_cast<std::size_t>(x.shape().channels);
    const int stride = channels == inputs ? 1 : 2;
    const View hidden =
        add_conv(name + "conv1", checkpoint.folded(name + "conv1", name + "bn1", channels, inputs, 3), x,
                 spare(x), {.stride = stride, .padding = 1, .activation = wp::relu()});
    if (stride == 2)
      x = add_conv(name + "downsample",
                   checkpoint.folded(name + "downsample.0", name + "downsample.1", channels, inputs, 1), x,
                   spare(x, hidden), {.stride = 2});
    return add_conv(name + "conv2", checkpoint.folded(name + "conv2", name + "bn2", channels, channels, 3),
                    hidden, x, {.padding = 1, .activation = wp::relu()}, /*residual=*/x);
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
