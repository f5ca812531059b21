// One training step of `ConvTraining`, against the reference.
#pragma once

#include "tests/conv/gradient_reference.hpp"
#include "tests/conv/trial.hpp"
#include "tools/common/gradients.hpp"

namespace test {

inline wp::ConvKind kind_of(const Problem& problem) {
  return problem.layer.transposed ? wp::ConvKind::transposed : wp::ConvKind::ordinary;
}

/// Weights in the default order, put into another.
template <class Value>
std::vector<Value> reordered(const std::vector<Value>& values, const Problem& problem,
                             wp::FilterOrder order) {
  const wp::FilterShape shape = problem.filter_shape();
  const Index taps = shape.kernel.volume();
  const Index outer = problem.layer.transposed ? shape.inputs : shape.outputs;
  const Index inner = std::ssize(values) / taps / outer;
  std::vector<Value> result = values;
  for (Index i = 0; i < std::ssize(values) && order != wp::FilterOrder::oihw; ++i) {
    const Index a = i / taps / inner;
    const Index b = i / taps % inner;
    result.begin()[order == wp::FilterOrder::ohwi ? (a * taps + i % taps) * inner + b
                                                  : (i % taps * inner + b) * outer + a] = values.begin()[i];
  }
  return result;
}

/// Its tensors are random at first, and a test may change them before it runs.
template <class Format>
struct Step {
  using T = typename Format::Element;
  static constexpr wp::Layout layout = Format::layout;

  const Problem& problem;
  wp::FilterShape shape;
  wp::ConvTraining<T, layout> layer;
  Framed<T, layout> x;
  Framed<T, layout> dy;
  bool accumulate = false;
  wp::PhaseTimes counts = {};  ///< of the weight gradient

  Step(const Problem& of, const wp::ConvOptions& options, Random& random,
       wp::FilterOrder order = wp::FilterOrder::oihw, Index margin = 0)
      : problem(of),
        shape{of.filter_shape().outputs, of.filter_shape().inputs, of.filter_shape().kernel, order},
        layer(shape, options, kind_of(of)),
        x(of.shape(), margin, random),
        dy(layer.output_shape(x.shape), margin, random) {}

  [[nodiscard]] std::string weight_plan() const {
    const std::string plan = layer.describe(x.shape);
    return plan.substr(plan.find("weight gradient: "));
  }

  /// Checks all four results, that nothing else is written, and that workers change no bit.
  void check(Random& random) {
    INFO(problem.text() << ", " << layer.describe(x.shape) << ", order " << static_cast<int>(shape.order));
    const Results old{{dy.shape, x.margin, random},
                      {x.shape, x.margin, random},
                      random.values(shape.size()),
                      random.values(dy.shape.channels)};
    Results got = run(old, {.accumulate = accumulate, .times = &counts});
    const std::vector<double> weights(problem.weights.begin(), problem.weights.end());
    const auto exact = reference::gradients(problem.layer, flatten(x.view()), weights, flatten(dy.view()));
    check_tensor(got.y, old.y, problem.exact(flatten(x.view())));
    check_tensor(got.dx, old.dx, exact.input);
    check_floats(got.dw, old.dw, reordered(exact.weights, problem, shape.order));
    check_floats(got.db, old.db, exact.bias);

    BackwardsPool pool{static_cast<int>(random.between(2, 40))};
    std::vector<std::byte> workspace(layer.workspace_bytes(x.shape, pool.count) + 1, std::byte{0xff});
    const Results again = run(old, {accumulate, pool, std::span(workspace).subspan(1)});
    CHECK((same_bits(again.y.whole, got.y.whole) && same_bits(again.dx.whole, got.dx.whole)));
    CHECK(relative_error(doubles(again.dw), doubles(got.dw)) == 0);
    CHECK(relative_error(doubles(again.db), doubles(got.db)) == 0);
  }

 private:
  struct Results {
    Framed<T, layout> y, dx;
    std::vector<float> dw, db;
  };

  static std::vector<double> doubles(const std::vector<float>& values) {
    return {values.begin(), values.end()};
  }

  Results run(Results results, wp::TrainingCall call) {
    const std::vector<float> weights = reordered(problem.weights, problem, shape.order);
    layer.backward_weights(x.view(), dy.view(), results.dw, results.db, call);
    call.times = nullptr;
    layer.forward({weights, shape}, problem.bias, x.view(), results.y.view(), call);
    layer.backward_input({weights, shape}, dy.view(), results.dx.view(), call);
    return results;
  }

  [[nodiscard]] std::vector<double> plus_old(std::vector<double> exact,
                                             const std::vector<double>& old) const {
    for (std::size_t i = 0; accumulate && i < exact.size(); ++i) exact[i] += old[i];
    return exact;
  }

  void check_tensor(Framed<T, layout>& got, Framed<T, layout> old, const std::vector<double>& exact) const {
    const auto want = plus_old(exact, flatten(old.view()));
    CHECK(relative_error(flatten(got.view()), want) <= error_bound<T>(want));
    if (got.margin > 0)
      CHECK(differences(flatten(got.whole), flatten(old.whole)) ==
            differences(flatten(got.view()), flatten(old.view())));
  }
  void check_floats(const std::vector<float>& got, const std::vector<float>& old,
                    const std::vector<double>& exact) const {
    CHECK(relative_error(doubles(got), plus_old(exact, doubles(old))) <= 1e-5);
  }
};

}  // namespace test
