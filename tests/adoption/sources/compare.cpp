// Compares each kind of kernel with the f64 reference, on two threads. It needs no test framework, so it
// builds wherever the library does. It prints each plan and error, and fails if an error is too large.
#include <Eigen/ThreadPool>
#include <cmath>
#include <cstdio>
#include <pool/pool.hpp>
#include <random>
#include <string>
#include <vector>
#include <wino/conv.hpp>

#include "tests/conv/reference.hpp"
#include "tests/pool/reference.hpp"

namespace wp = winopool;

namespace {

constexpr int channels = 19;
constexpr int side = 30;

template <class Range>
void randomise(Range& values) {
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  for (auto& value : values) value = std::remove_reference_t<decltype(value)>(normal(engine));
}

/// One image's values, in NCHW order.
template <class Tensor>
std::vector<double> flatten(const Tensor& tensor) {
  std::vector<double> values;
  for (wp::Index c = 0; c < channels; ++c)
    for (wp::Index y = 0; y < tensor.shape().spatial[0]; ++y)
      for (wp::Index x = 0; x < tensor.shape().spatial[1]; ++x)
        values.push_back(static_cast<float>(tensor(0, c, y, x)));
  return values;
}

template <class T, wp::Layout L>
class Comparison {
 public:
  explicit Comparison(double tolerance) : tolerance_(tolerance) { randomise(input_); }

  bool all_agree() {
    return conv_agrees(wp::Algorithm::winograd, 1, 1) && conv_agrees(wp::Algorithm::direct, 2, 1) &&
           conv_agrees(wp::Algorithm::direct, 1, channels) && pool_agrees("max", wp::PoolKind::max) &&
           pool_agrees("average", wp::PoolKind::avg_exclude_pad);
  }

 private:
  bool conv_agrees(wp::Algorithm algorithm, int stride, int groups) {
    const int per_group = channels / groups;
    std::vector<float> weights(static_cast<std::size_t>(channels * per_group * 9));
    randomise(weights);
    const wp::Filters filters(weights, {.outputs = channels, .inputs = per_group, .kernel = {3, 3}});
    const wp::Conv<T, L> conv(filters,
                              {.stride = stride, .padding = 1, .groups = groups, .algorithm = algorithm});
    const reference::Axis axis{.input = side, .kernel = 3, .stride = stride, .before = 1, .after = 1};
    const reference::Layer layer{
        .groups = groups, .inputs = per_group, .outputs = per_group, .axes = {{{}, axis, axis}}};
    return agree(conv.describe(input_.shape()), flatten(conv(input_, {.executor = threads_})),
                 reference::convolve(layer, flatten(input_), {weights.begin(), weights.end()}));
  }

  bool pool_agrees(const std::string& name, wp::PoolKind kind) {
    const wp::PoolOptions options{.kind = kind, .kernel = 3, .stride = 2, .padding = 1};
    return agree(name, flatten(wp::Pool<T, L>(options)(input_, {.executor = threads_})),
                 test::reference_pool(options, input_.shape(), flatten(input_)));
  }

  [[nodiscard]] bool agree(const std::string& name, const std::vector<double>& result,
                           const std::vector<double>& exact) const {
    double difference = 0;
    double size = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) {
      difference += std::pow(result.at(i) - exact[i], 2);
      size += std::pow(exact[i], 2);
    }
    const double error = std::sqrt(difference / size);
    std::printf("%s: error %g\n", name.c_str(), error);
    return result.size() == exact.size() && error <= tolerance_;
  }

  double tolerance_;
  wp::Tensor<T, L> input_{wp::Shape{.channels = channels, .spatial = {side, side}}};
  Eigen::ThreadPool threads_{2};
};

}  // namespace

int main() {
  const bool single = Comparison<float, wp::nhwc>(1e-5).all_agree();
  const bool half = Comparison<wp::f16, wp::nchw>(0x1p-11).all_agree();
  return single && half ? 0 : 1;
}
