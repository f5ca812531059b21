// One call of `Conv` or `TransposedConv`, with any mix of what can be fused into it, against the reference.
#pragma once

#include "tests/conv/activations.hpp"
#include "tests/conv/problem.hpp"
#include "tests/support/catch.hpp"
#include "tools/common/transposed.hpp"

namespace test {

/// What a layer and its call do beside the convolution.
struct Extras {
  ActivationCase input_activation = activations({}).front();
  std::vector<float> scale = {};
  std::vector<float> shift = {};
  ActivationCase activation = activations({}).front();
  bool residual = false;
  bool after_activation = false;
  bool accumulate = false;
  bool in_place = false;  ///< the residual is the output
  Index margin = 0;       ///< of the larger tensors that the arguments are views into

  static constexpr float residual_scale = -0.5F;

  static Extras any(const Problem& problem, Random& random) {
    const wp::Shape shape = problem.shape();
    // The kinds up to PReLU, which unlike the later ones do not shrink a sum and leave its error.
    const auto activation = [&](Index channels) {
      return activations(random.values(channels)).at(static_cast<std::size_t>(random.pick({0, 0, 1, 3, 4})));
    };
    const auto per_plane = [&] {
      return random.values(shape.channels * random.pick({0, 0, 1, shape.batch}));
    };
    return {
        activation(shape.channels), per_plane(),      per_plane(),      activation(std::ssize(problem.bias)),
        random.one_in(3),           random.one_in(2), random.one_in(3), random.one_in(3),
        random.pick({0, 1})};
  }

  [[nodiscard]] std::vector<double> exact(const Problem& problem, std::vector<double> x,
                                          const std::vector<double>& skip,
                                          const std::vector<double>& old) const {
    const auto channels = static_cast<std::size_t>(problem.shape().channels);
    const auto pixels = static_cast<std::size_t>(problem.shape().spatial.volume());
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!scale.empty()) x[i] *= scale[i / pixels % scale.size()];
      if (!shift.empty()) x[i] += shift[i / pixels % shift.size()];
      x[i] = input_activation.exact(x[i], i / pixels % channels);
    }
    std::vector<double> y = problem.exact(x);
    const std::size_t plane = y.size() / problem.bias.size() / static_cast<std::size_t>(problem.layer.batch);
    for (std::size_t i = 0; i < y.size(); ++i) {
      const double added = residual ? residual_scale * skip.at(i) : 0;
      y[i] = activation.exact(y[i] + (after_activation ? 0 : added), i / plane % problem.bias.size());
      y[i] += (after_activation ? added : 0) + (accumulate ? old.at(i) : 0);
    }
    return y;
  }

  [[nodiscard]] std::string text() const {
    return wp::detail::concat(scale.size(), " scales, ", shift.size(), " shifts, ", input_activation.name,
                              ", then ", activation.name,
                              !residual          ? ""
                              : after_activation ? ", residual after"
                                                 : ", residual",
                              residual && in_place ? " in place" : "", accumulate ? ", accumulate" : "",
                              ", margin ", margin);
  }
};

/// Random values, with `margin` more channels and pixels on every side of `shape`.
template <class T, wp::Layout L>
struct Framed {
  wp::Shape shape;
  Index margin;
  wp::Tensor<T, L> whole;

  Framed(const wp::Shape& inner, Index width, Random& random) : shape(inner), margin(width) {
    wp::Shape outer{shape.batch, shape.channels + 2 * margin, {}};
    for (const Index extent : shape.spatial) outer.spatial.push_back(extent + 2 * margin);
    whole = random.tensor<T, L>(outer);
  }

  [[nodiscard]] wp::View<T, L> view() {
    wp::Extents corner;
    while (corner.size() < shape.rank()) corner.push_back(margin);
    return whole.view().channels(margin, shape.channels).crop(corner, shape.spatial);
  }
};

inline Index differences(const std::vector<double>& a, const std::vector<double>& b) {
  Index count = 0;
  for (std::size_t i = 0; i < a.size(); ++i) count += a[i] == b[i] ? 0 : 1;
  return count;
}

/// Checks the values, that nothing else is written, and that workers change no bit. Returns what ran.
template <template <class, wp::Layout> class Operator, class Format>
std::string trial(const Problem& problem, wp::ConvOptions options, const Extras& extras, Random& random) {
  using T = typename Format::Element;
  constexpr wp::Layout layout = Format::layout;
  INFO(problem.text() << ", " << extras.text());
  options.input_activation = extras.input_activation.activation;
  options.activation = extras.activation.activation;
  const Operator<T, layout> op(problem.any_filters(), problem.bias, options);
  const std::string plan = op.describe(problem.shape());
  INFO(plan);
  Framed<T, layout> x(problem.shape(), extras.margin, random);
  Framed<T, layout> skip(op.output_shape(x.shape), extras.margin, random);
  Framed<T, layout> old(skip.shape, extras.margin, random);
  if (extras.in_place) skip = old;
  const auto run = [&](const wp::Executor& executor, wp::PhaseTimes* counts) {
    Framed<T, layout> y = old;
    op(x.view(), y.view(),
       {.input_scale = extras.scale,
        .input_shift = extras.shift,
        .residual = extras.residual ? (extras.in_place ? y : skip).view() : wp::View<T, layout>(),
        .residual_scale = Extras::residual_scale,
        .residual_after_activation = extras.after_activation,
        .accumulate = extras.accumulate,
        .executor = executor,
        .times = counts});
    return y;
  };
  wp::PhaseTimes counts;
  Framed<T, layout> y = run({}, &counts);
  const auto got = flatten(y.view());
  const auto before = flatten(old.view());
  const auto exact = extras.exact(problem, flatten(x.view()), flatten(skip.view()), before);
  CHECK(relative_error(got, exact) <= error_bound<T>(exact, plan));
  if (extras.margin > 0) CHECK(differences(flatten(y.whole), flatten(old.whole)) == differences(got, before));
  BackwardsPool pool{static_cast<int>(random.between(2, 64))};
  CHECK(same_bits(run(pool, nullptr).whole, y.whole));
  CHECK(mentions(plan, "winograd") == (counts.tiles > 0));
  return counts.tiles > 0 && counts.small_tiles + counts.direct_tiles == counts.tiles ? "turned away" : plan;
}

/// A different seed for each format.
template <class Format>
unsigned seed_of() {
  return static_cast<unsigned>(2 * wp::element_name<typename Format::Element>[1] +
                               static_cast<int>(Format::layout));
}

}  // namespace test
