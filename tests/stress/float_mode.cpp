// Workers compute in the caller's floating-point mode, and go back to their own.
#include <cfenv>
#include <thread>
#include <unsupported/Eigen/CXX11/ThreadPool>

#include "tests/stress/operations.hpp"
#include "tests/support/catch.hpp"
#include "winopool/convert.hpp"

namespace {

using wp::detail::float_mode;
using wp::detail::FloatMode;
using wp::detail::FloatModeScope;

/// Each differs from the default in one way.
std::vector<FloatMode> unusual_modes() {
#ifdef __aarch64__
  std::vector<FloatMode> modes{float_mode() | 1U << 24};  // flush to zero
#else
  std::vector<FloatMode> modes{float_mode() | 1U << 15,
                               float_mode() | 1U << 6};  // the same; denormals are zero
#endif
  for (const int rounding : {FE_UPWARD, FE_TOWARDZERO}) {
    std::fesetround(rounding);
    modes.push_back(float_mode());
  }
  std::fesetround(FE_TONEAREST);
  return modes;
}

/// Runs each share on a new thread, which has a mode of its own and must keep it.
struct PoolInMode {
  FloatMode own;
  int shares_run = 0;

  [[nodiscard]] static int workers() { return 3; }
  void run(int shares, wp::Task task) {
    for (int i = 0; i < shares; ++i, ++shares_run) {
      FloatMode after = 0;
      std::thread([&] {
        wp::detail::set_float_mode(own);
        task(i);
        after = float_mode();
      }).join();
      CHECK(after == own);
    }
  }
};

/// Half of the values are subnormal, in runs long enough to fill windows.
wp::Tensor<float, wp::nhwc> partly_subnormal(const wp::Shape& shape) {
  auto x = test::Random(1).tensor<float, wp::nhwc>(shape);
  std::for_each(x.begin(), x.begin() + x.size() / 2, [](float& value) { value *= 0x1p-130F; });
  return x;
}

/// The executor's threads must exist already, or they would inherit the mode under test.
void check_follows_caller(const wp::Executor& executor) {
  const wp::Shape shape{1, 24, {80, 88}};
  int sensitive = 0;
  const auto check = [&](const auto& compute) {
    const auto usual = compute(wp::Executor());
    for (const FloatMode mode : unusual_modes()) {
      const FloatModeScope scope(mode);
      const auto serial = compute(wp::Executor());
      CHECK(test::same_bits(compute(executor), serial));
      CHECK(float_mode() == mode);
      sensitive += test::same_bits(serial, usual) ? 0 : 1;
    }
    CHECK(test::same_bits(compute(executor), usual));
  };
  for (const auto& operation : test::operations<float, wp::nhwc>({1, 24, {40, 44}})) {
    INFO(operation.name);
    const auto x = partly_subnormal(operation.input);
    check([&](const wp::Executor& on) { return operation(x, on); });
  }
  const auto x = partly_subnormal(shape);
  check([&](const wp::Executor& on) {
    wp::Tensor<wp::f16, wp::nchw> y(shape);
    wp::convert(x.view(), y.view(), on);
    return y;
  });
  CHECK(sensitive >= 20);
}

}  // namespace

TEST_CASE("a user's pool computes in the caller's mode and keeps its own", "[threads][mode]") {
  PoolInMode pool{unusual_modes().back()};
  check_follows_caller(pool);
  CHECK(pool.shares_run > 0);
}

TEST_CASE("Eigen's pool computes in the caller's mode", "[threads][mode]") {
  Eigen::ThreadPool eigen(2);
  check_follows_caller(eigen);
}

#ifdef _OPENMP
TEST_CASE("OpenMP computes in the caller's mode and keeps its own", "[openmp][mode]") {
  const auto threads_in_mode = [mode = float_mode()] {
    int count = 0;
#pragma omp parallel num_threads(2) reduction(+ : count)
    count += float_mode() == mode ? 1 : 0;
    return count;
  };
  const int before = threads_in_mode();
  check_follows_caller(wp::openmp(2));
  CHECK(threads_in_mode() == before);
}
#endif
