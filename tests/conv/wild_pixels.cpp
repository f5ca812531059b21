// The guard's promise, over seeded scenes: an output that does not depend on a wild pixel is within 1% of its
// channel's usual size, or within twice direct convolution's error.
#include <algorithm>
#include <numeric>

#include "tests/conv/problem.hpp"
#include "tests/support/catch.hpp"
#include "winopool/convert.hpp"

using test::Index;

namespace {

enum class FilterKind { dense, pruned, faint, one_channel, zero_sum, zero_taps, count };

void shape_filters(test::Problem& problem, FilterKind kind, test::Random& random) {
  const Index taps = problem.filter_shape().kernel.volume();
  const Index inputs = problem.layer.inputs;
  for (Index i = 0; i < std::ssize(problem.weights) / taps; ++i) {
    const std::span kernel(problem.weights.begin() + i * taps, static_cast<std::size_t>(taps));
    const float mean = std::accumulate(kernel.begin(), kernel.end(), 0.0F) / static_cast<float>(taps);
    const bool dropped =
        i % inputs != i / inputs % inputs && (kind == FilterKind::one_channel || random.one_in(2));
    for (Index tap = 0; float& weight : kernel) {
      if (dropped && (kind == FilterKind::pruned || kind == FilterKind::one_channel)) weight = 0;
      if (dropped && kind == FilterKind::faint) weight *= 1e-5F;
      if (kind == FilterKind::zero_sum) weight -= mean;
      if (kind == FilterKind::zero_taps && tap++ % 2 == 0) weight = 0;
    }
  }
}

test::Problem scene_layer(test::Random& random) {
  const Index rank = random.pick({1, 2, 2, 2, 2, 3});
  const Index kernel = rank == 3 ? 3 : random.pick({2, 3, 3, 3, 3, 5, 7, rank == 1 ? 15 : 3});
  reference::Layer layer{.inputs = random.pick({1, 2, 3, 8, rank == 3 ? 4 : 20}),
                         .outputs = random.pick({4, 17})};
  if (rank == 2 && kernel == 3 && random.one_in(6)) layer = {.inputs = 48, .outputs = 48};  // for small tiles
  const Index stride = kernel > 2 && rank < 3 && random.one_in(4) ? 2 : 1;
  const Index padding = random.one_in(2) ? kernel / 2 : 0;
  for (Index i = 3 - rank; i < 3; ++i)
    layer.axes.at(static_cast<std::size_t>(i)) = {
        .input = i == 0 ? 4 : random.between(16, 23) * (rank == 1 ? 8 : 1),
        .kernel = kernel,
        .stride = stride,
        .before = padding,
        .after = padding};
  return {layer, rank, random};
}

/// Noise on an offset, each channel at its own scale. Channels first.
std::vector<float> scene_pixels(const wp::Shape& shape, test::Random& random) {
  const auto offset = static_cast<float>(random.pick({0, 0, 30, 288, 1013, 5000, 101325}));
  const bool rectified = random.one_in(4);
  const bool mixed = random.one_in(2);
  std::vector<float> pixels;
  for (Index c = 0; c < shape.channels; ++c) {
    const float scale = mixed ? std::pow(10.0F, static_cast<float>(random.pick({-3, 0, 0, 3, 5}))) : 1;
    for (const float value : random.values(shape.spatial.volume()))
      pixels.push_back(scale * (offset + (rectified ? std::max(value, 0.0F) : value)));
  }
  return pixels;
}

/// A channel's median, and its median |value|, which the padded edge does not sway.
struct Usual {
  double middle;
  double size;

  explicit Usual(std::span<const double> channel) {
    std::vector<double> values(channel.begin(), channel.end());
    const auto median = [&] {
      std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
      return values[values.size() / 2];
    };
    middle = median();
    for (double& value : values) value = std::abs(value);
    size = median();
  }
};

template <wp::Layout L>
std::vector<double> run_scene(const test::Problem& problem, const std::vector<float>& pixels,
                              const wp::ConvOptions& options, wp::PhaseTimes* counts) {
  const auto x = wp::to_layout<L>(wp::View<const float, wp::nchw>(pixels, problem.shape()));
  return test::flatten(wp::Conv<float, L>(problem.filters(), problem.bias, options)(x, {.times = counts}));
}

}  // namespace

TEMPLATE_TEST_CASE("outputs that do not depend on a wild pixel keep their accuracy", "[guard]", test::F32Nchw,
                   test::F32Nhwc) {
  test::Random random(static_cast<unsigned>(TestType::layout));
  wp::PhaseTimes counts;
  for (int scene = 0; scene < 240; ++scene) {
    test::Problem problem = scene_layer(random);
    const auto kind = static_cast<FilterKind>(scene % static_cast<int>(FilterKind::count));
    shape_filters(problem, kind, random);
    std::vector<float> pixels = scene_pixels(problem.shape(), random);
    std::ranges::fill(problem.bias, 0.0F);
    std::vector<double> clean = problem.exact({pixels.begin(), pixels.end()});
    const std::size_t plane = clean.size() / problem.bias.size();
    if (random.one_in(2)) {  // the mean is folded into the bias
      for (std::size_t k = 0; k < problem.bias.size(); ++k)
        problem.bias[k] = static_cast<float>(-Usual({&clean[k * plane], plane}).middle);
      clean = problem.exact({pixels.begin(), pixels.end()});
    }

    const Index volume = problem.shape().spatial.volume();
    const Index only_channel = random.one_in(2) ? random.between(0, problem.layer.inputs - 1) : -1;
    const float no_data =
        std::array{0.0F, -9999.0F, 99999.0F, 1e30F, 0.0F}[static_cast<std::size_t>(random.between(0, 4))];
    const float step =
        no_data == 0 && random.one_in(2) ? std::pow(2.0F, static_cast<float>(random.between(4, 12))) : 0;
    for (Index left = random.pick({1, 1, 3, volume / 30}); left > 0; --left)
      for (Index c = 0, at = random.between(0, volume - 1); c < problem.layer.inputs; ++c)
        if (float& pixel = pixels[static_cast<std::size_t>(c * volume + at)];
            only_channel < 0 || c == only_channel)
          pixel = step == 0 ? no_data : pixel + step;

    wp::ConvOptions options = problem.options(wp::Algorithm::winograd, random.pick({2, 3, 4, 5, 6, 6, 6, 8}));
    if (wp::Conv<float, wp::nchw>::check(problem.filters(), problem.bias, options)) options.tile = {};
    options.typical_input->batch = 64;  // which repays the making of small tiles' weights
    const auto exact = problem.exact({pixels.begin(), pixels.end()});
    const auto got = run_scene<TestType::layout>(problem, pixels, options, &counts);
    const auto direct =
        run_scene<TestType::layout>(problem, pixels, problem.options(wp::Algorithm::direct), nullptr);
    double worst = 0;
    for (std::size_t first = 0; first < exact.size(); first += plane) {
      double error = 0;
      double allowed = 0.01 * Usual({&clean[first], plane}).size;
      for (std::size_t i = first; i < first + plane; ++i) {
        if (exact[i] != clean[i]) continue;
        error = std::max(error, std::abs(got[i] - exact[i]));
        allowed = std::max(allowed, 2 * std::abs(direct[i] - exact[i]));
      }
      if (error > 0) worst = std::max(worst, error / allowed);
    }
    INFO("scene " << scene << ": " << problem.text() << ", filters " << static_cast<int>(kind) << ", tile "
                  << to_string(options.tile) << ", no-data " << no_data << ", step " << step
                  << ", first pixel " << pixels[0]);
    CHECK(worst <= 1);
  }
  CHECK(counts.small_tiles > 0);
  CHECK(counts.direct_tiles > 0);
  CHECK(counts.small_tiles + counts.direct_tiles < counts.tiles * 3 / 4);
}
