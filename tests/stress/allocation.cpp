// What calls allocate, seen through a replacement of operator new.
#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/conv/problem.hpp"
#include "tests/stress/operations.hpp"
#include "tests/support/catch.hpp"
#include "tools/common/gradients.hpp"

namespace {

std::atomic<long> allocations = 0;
std::atomic<long> live = 0;
std::atomic<long> failing = -1;  // the number of the allocation that throws

template <class Action>
long allocations_in(const Action& action) {
  const long before = allocations;
  action();
  return allocations - before;
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  void* const memory = allocations++ == failing ? nullptr : std::malloc(bytes + 1);
  if (memory == nullptr) throw std::bad_alloc();
  ++live;
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  if (memory != nullptr) --live;
  std::free(memory);
}
// A sanitizer's own forms of these would not call the two above.
void* operator new[](std::size_t bytes) { return operator new(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return operator new(bytes); }
void operator delete[](void* memory) noexcept { operator delete(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }
void operator delete[](void* memory, std::size_t /*bytes*/) noexcept { operator delete(memory); }

TEMPLATE_TEST_CASE("a call with a workspace allocates nothing", "[allocation]", test::F32Nhwc,
                   test::F16Nchw) {
  using T = typename TestType::Element;
  test::Random random(1);
  test::BackwardsPool pool{3};
  for (const auto& operation : test::operations<T, TestType::layout>({1, 20, {30, 30}})) {
    auto x = random.tensor<T, TestType::layout>(operation.input);
    x(0, 0, 5, 5) = T(NAN);  // for the guard to turn a tile away
    auto y = operation(x);
    std::vector<std::byte> workspace(operation.workspace_bytes(pool.count));
    INFO(operation.name);
    CHECK(allocations_in([&] { operation.run(x, y, pool, workspace); }) == 0);
    CHECK(allocations_in([&] { operation.run(x, y, pool, {}); }) == (workspace.empty() ? 0 : 1));
  }
}

TEST_CASE("a training step with a workspace allocates nothing", "[allocation]") {
  test::Random random(3);
  test::BackwardsPool pool{3};
  const std::vector<wp::f16> weights(std::size_t{24} * 24 * 9, wp::f16(1));
  const wp::Filters filters(weights, {24, 24, {3, 3}});
  std::vector<float> dw(weights.size());
  std::vector<float> db(24);
  const wp::Index stride = GENERATE(1, 2);
  for (const auto kind : {wp::ConvKind::ordinary, wp::ConvKind::transposed}) {
    const wp::ConvTraining<float, wp::nhwc> layer(filters.shape, {.stride = stride, .padding = 1}, kind);
    auto x = random.tensor<float, wp::nhwc>({4, 24, {20, 20}});
    x(0, 0, 5, 5) = NAN;
    wp::Tensor<float, wp::nhwc> y(layer.output_shape(x.shape()));
    std::vector<std::byte> workspace(layer.workspace_bytes(x.shape(), pool.count));
    const wp::TrainingCall call{.executor = pool, .workspace = workspace};
    CHECK(allocations_in([&] {
            layer.forward(filters, db, x, y, call);
            layer.backward_weights(x, y, dw, db, call);
            layer.backward_input(filters, y, x, call);
          }) == 0);
  }
}

TEST_CASE("a failed allocation leaks nothing", "[allocation]") {
  test::Random random(2);
  const auto problem = test::Problem::square(8, 8, 12, 12, 3, random);
  const auto x = random.tensor<float, wp::nhwc>(problem.shape());
  const auto build_and_run = [&] {
    return wp::Conv<float, wp::nhwc>(problem.filters(), {.activation = wp::leaky_relu()})(x);
  };
  const long total = allocations_in(build_and_run);
  REQUIRE(total > 3);
  for (long i = 0; i < total; ++i) {
    const long before = live;
    bool threw = false;
    failing = allocations + i;
    try {
      build_and_run();
    } catch (const std::bad_alloc&) {
      threw = true;
    }
    const long after = live;
    CHECK(threw);
    CHECK(after == before);
  }
}
