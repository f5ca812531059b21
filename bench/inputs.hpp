// The kinds of data that `--input` and `--gradient` name. Most of them stress the guard of Winograd
// convolution.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <string_view>
#include <vector>

#include "tools/common/values.hpp"
#include "winopool/shape.hpp"

namespace bench {
namespace inputs {

using winopool::Extents;
using winopool::Index;

/// One value for each pixel of an image, row-major.
using Plane = std::vector<float>;

/// True for one pixel in 20, in all of its channels.
inline std::vector<bool> rare_pixels(Index pixels) {
  std::mt19937 engine(4);
  std::vector<bool> rare;
  while (std::ssize(rare) < pixels) rare.push_back(engine() % 20 == 0);
  return rare;
}

/// Gaussians of height 1 at random pixels. Their tails pass through the subnormals and end in exact zeros.
inline Plane blobs(const Extents& size, int count, float sigma, std::mt19937& engine) {
  Plane plane(static_cast<std::size_t>(size.volume()));
  for (int blob = 0; blob < count; ++blob) {
    Plane product{1};
    for (const Index extent : size) {
      const Index centre = std::uniform_int_distribution<Index>(0, extent - 1)(engine);
      Plane profile;
      for (Index i = 0; i < extent; ++i) {
        const float distance = static_cast<float>(i - centre) / sigma;
        profile.push_back(std::exp(-distance * distance / 2));
      }
      Plane wider;
      for (const float outer : product)
        for (const float inner : profile) wider.push_back(outer * inner);
      product = std::move(wider);
    }
    std::ranges::transform(plane, product, plane.begin(), std::plus());
  }
  return plane;
}

/// A photo's brightness from 0 to 1, as stored: broad dim shapes over deep shadow, and a few highlights.
inline Plane dark_scene(const Extents& size, std::mt19937& engine) {
  const auto longest = static_cast<float>(*std::max_element(size.begin(), size.end()));
  Plane scene = blobs(size, 6, longest / 10, engine);
  std::ranges::transform(scene, blobs(size, 3, 1.5F, engine), scene.begin(), [](float shape, float light) {
    return std::min(0.02F + 0.15F * shape + light, 1.0F);
  });
  return scene;
}

/// Normal values in a layout's order, which the other kinds are made from.
struct Canvas {
  winopool::Shape shape;
  bool channels_last = false;
  std::vector<float> values = tools::normal_values(shape.size(), 1);

  /// Replaces each value of one channel of one image with `function(value, pixel)`.
  template <class Function>
  void paint(Index image, Index channel, const Function& function) {
    const Index pixels = shape.spatial.volume();
    float* first = values.data() + image * shape.channels * pixels + channel * (channels_last ? 1 : pixels);
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      float& value = first[pixel * (channels_last ? shape.channels : 1)];
      value = function(value, static_cast<std::size_t>(pixel));
    }
  }

  /// Replaces every value with `function(value, whether its pixel is rare)`.
  template <class Function>
  void paint_all(const Function& function) {
    const Index pixels = shape.spatial.volume();
    const std::vector<bool> rare = rare_pixels(shape.batch * pixels);
    for (Index image = 0; image < shape.batch; ++image)
      for (Index channel = 0; channel < shape.channels; ++channel)
        paint(image, channel, [&](float value, std::size_t pixel) {
          return function(value, rare[static_cast<std::size_t>(image * pixels) + pixel]);
        });
  }
};

inline void paint_heatmaps(Canvas& canvas) {
  std::mt19937 engine(6);
  for (Index image = 0; image < canvas.shape.batch; ++image)
    for (Index channel = 0; channel < canvas.shape.channels; ++channel) {
      const Plane keypoints = blobs(canvas.shape.spatial, 3, 2, engine);
      canvas.paint(image, channel, [&](float /*value*/, std::size_t pixel) { return keypoints[pixel]; });
    }
}

/// Every channel shows the same scene, with its own gain and noise.
inline void paint_dark_photos(Canvas& canvas) {
  constexpr float gamma = 2.2F;
  constexpr float noise = 2.0F / 255;
  std::mt19937 engine(7);
  for (Index image = 0; image < canvas.shape.batch; ++image) {
    const Plane scene = dark_scene(canvas.shape.spatial, engine);
    for (Index channel = 0; channel < canvas.shape.channels; ++channel) {
      const float gain = std::uniform_real_distribution<float>(0.7F, 1)(engine);
      canvas.paint(image, channel, [&](float value, std::size_t pixel) {
        return std::pow(std::max(gain * scene[pixel] + noise * value, 0.0F), gamma);
      });
    }
  }
}

/// Each pixel has a log-normal size, with a deviation of one decade. All lie from 1e-6 to 100, so f16 holds
/// them.
inline void paint_mixed_sizes(Canvas& canvas) {
  for (Index image = 0; image < canvas.shape.batch; ++image) {
    Plane sizes = tools::normal_values(canvas.shape.spatial.volume(), 100 + static_cast<unsigned>(image));
    for (float& size : sizes) size = std::pow(10.0F, std::clamp(size, -4.0F, 4.0F) - 2);
    for (Index channel = 0; channel < canvas.shape.channels; ++channel)
      canvas.paint(image, channel, [&](float value, std::size_t pixel) { return value * sizes[pixel]; });
  }
}

}  // namespace inputs

/// Seeded values in the layout's order. `largest` is the element type's, and keeps wild pixels finite.
inline std::vector<float> make_input(std::string_view kind, const winopool::Shape& shape, bool channels_last,
                                     float largest) {
  inputs::Canvas canvas{shape, channels_last};
  if (kind == "relu") canvas.paint_all([](float value, bool /*rare*/) { return std::max(value, 0.0F); });
  if (kind == "offset") canvas.paint_all([](float value, bool /*rare*/) { return 288 + value; });
  if (kind == "sparse") canvas.paint_all([](float value, bool rare) { return rare ? value : 0; });
  if (kind == "spikes") canvas.paint_all([](float value, bool rare) { return rare ? value : value * 1e-3F; });
  if (kind == "wild")  // 1/16 leaves room for the sum over a window
    canvas.paint_all([&](float value, bool rare) { return rare ? std::min(1e30F, largest / 16) : value; });
  if (kind == "heatmap") paint_heatmaps(canvas);
  if (kind == "dark") paint_dark_photos(canvas);
  return std::move(canvas.values);
}

/// The same for an output's gradient.
inline std::vector<float> make_gradient(std::string_view kind, const winopool::Shape& shape,
                                        bool channels_last) {
  inputs::Canvas canvas{shape, channels_last, tools::normal_values(shape.size(), 5)};
  if (kind == "relu") {  // a ReLU passes gradients of either sign
    std::mt19937 engine(8);
    for (float& value : canvas.values) value = engine() % 2 == 0 ? value : 0;
  }
  if (kind == "sparse") canvas.paint_all([](float value, bool rare) { return rare ? value : 0; });
  if (kind == "mixed") inputs::paint_mixed_sizes(canvas);
  return std::move(canvas.values);
}

}  // namespace bench
