// The staged API gives the fused driver's results, in any order of its ranges.
#include "wino/stages.hpp"

#include "tests/conv/problem.hpp"
#include "tests/support/catch.hpp"

using test::Index;
using Stages = wp::ConvStages<float, wp::nhwc>;

TEST_CASE("the stages match the fused driver to the bit, wild pixels included", "[stages]") {
  test::Random random(1);
  for (int i = 0; i < 12; ++i) {
    const auto problem =
        i == 0 ? test::Problem::square(5, 6, 100, 150, 3, random) : test::random_problem(random, true);
    INFO(problem.text());
    const Stages stages(problem.filter_shape(), problem.shape(), problem.options());
    std::vector<std::byte> storage(stages.packed_bytes() + 1, std::byte{0xff});
    std::vector<std::byte> workspace(stages.workspace_bytes() + 3, std::byte{0xff});
    const auto space = std::span(workspace).subspan(3);
    const wp::PackedWeights weights =
        stages.transform_weights(problem.filters(), problem.bias, std::span(storage).subspan(1));
    auto x = random.tensor<float, wp::nhwc>(problem.shape());
    x.data()[random.between(0, x.size() - 1)] = NAN;
    const auto skip = random.tensor<float, wp::nhwc>(stages.output_shape());
    auto y = skip;

    const Index block = random.between(0, stages.blocks());
    const Index gemm = random.between(0, stages.gemms());
    stages.transform_input(weights, x, space, wp::Range{block, stages.blocks()});
    stages.transform_input(weights, x, space, wp::Range{0, block});
    stages.multiply(weights, space, wp::Range{gemm, stages.gemms()});
    stages.multiply(weights, space, wp::Range{0, gemm});
    stages.transform_output(weights, x, y, space, {}, {.tensor = y, .scale = 2});

    const wp::Conv<float, wp::nhwc> owning(problem.filters(), problem.bias,
                                           problem.options(wp::Algorithm::winograd));
    const wp::Conv<float, wp::nhwc> borrowing(weights);
    CHECK(test::same_bits(y, owning(x, {.residual = skip, .residual_scale = 2})));
    CHECK(test::same_bits(y, borrowing(x, {.residual = skip, .residual_scale = 2})));
  }
}

TEST_CASE("the stages refuse what does not fit them", "[stages]") {
  test::Random random(2);
  const auto problem = test::Problem::square(4, 4, 8, 8, 3, random);
  const Stages stages(problem.filter_shape(), problem.shape(), {.tile = 4});
  const Stages other(problem.filter_shape(), problem.shape(), {.tile = 2});
  std::vector<std::byte> storage(stages.packed_bytes());
  std::vector<std::byte> workspace(stages.workspace_bytes());
  const auto weights = stages.transform_weights(problem.filters(), {}, storage);
  const auto x = random.tensor<float, wp::nhwc>({1, 4, {8, 9}});
  const auto refused = [](std::string_view word, const auto& action) {
    return test::mentions(test::error_from(action), word);
  };
  CHECK(refused("stride", [&] { return Stages(problem.filter_shape(), problem.shape(), {.stride = 3}); }));
  CHECK(refused("storage", [&] {
    return stages.transform_weights(problem.filters(), {}, std::span(storage).subspan(1));
  }));
  CHECK(refused("filters are", [&] {
    return stages.transform_weights(wp::Filters(problem.weights, {2, 8, {3, 3}}), {}, storage);
  }));
  CHECK(refused("input has shape", [&] { stages.transform_input(weights, x, workspace); }));
  CHECK(refused("workspace", [&] { stages.multiply(weights, std::span(workspace).subspan(1)); }));
  std::vector<std::byte> both(storage.size() + workspace.size());
  const auto shared = stages.transform_weights(problem.filters(), {}, both);
  CHECK(refused("overlaps the packed weights", [&] { stages.multiply(shared, both); }));
  const wp::View<float, wp::nhwc> over(reinterpret_cast<float*>(both.data()), stages.output_shape());
  const auto fitting = random.tensor<float, wp::nhwc>(problem.shape());
  CHECK(refused("overlaps the packed weights",
                [&] { stages.transform_output(shared, fitting, over, workspace); }));
  CHECK(refused("overlaps the packed weights", [&] { wp::Conv<float, wp::nhwc>{shared}(fitting, over); }));
  CHECK(refused("storage overlaps filters", [&] {
    return stages.transform_weights(wp::Filters(over.data(), problem.filter_shape()), {}, both);
  }));
  CHECK(refused("gemms", [&] { stages.multiply(weights, workspace, wp::Range{0, stages.gemms() + 1}); }));
  CHECK(refused("another layer", [&] { other.multiply(weights, workspace); }));
}

TEST_CASE("stages for another input take weights that were packed for the same tile", "[stages]") {
  test::Random random(3);
  const auto problem = test::Problem::square(24, 24, 9, 9, 3, random);
  const wp::ConvOptions options{.padding = 1, .tile = 4};
  const Stages packer(problem.filter_shape(), {2, 24, {40, 40}}, options);
  std::vector<std::byte> storage(packer.packed_bytes());
  const auto weights = packer.transform_weights(problem.filters(), problem.bias, storage);

  const Stages stages(problem.filter_shape(), problem.shape(), options);
  std::vector<std::byte> workspace(stages.workspace_bytes());
  auto x = random.tensor<float, wp::nhwc>(problem.shape());
  x(0, 1, 4, 4) = 1e9F;
  wp::Tensor<float, wp::nhwc> y(stages.output_shape());
  stages.transform_input(weights, x, workspace);
  stages.multiply(weights, workspace);
  stages.transform_output(weights, x, y, workspace);
  const wp::Conv<float, wp::nhwc> conv(problem.filters(), problem.bias,
                                       problem.options(wp::Algorithm::winograd, 4));
  CHECK(test::same_bits(y, conv(x)));
}
