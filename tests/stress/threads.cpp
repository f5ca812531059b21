// Results are the same to the bit on any threads, and the work is shared evenly.
#include <algorithm>
#include <atomic>
#include <thread>
#include <unsupported/Eigen/CXX11/ThreadPool>

#include "tests/stress/operations.hpp"
#include "tests/support/catch.hpp"
#include "tools/common/threads.hpp"

using test::Index;

namespace {

const wp::Shape medium{1, 24, {40, 44}};

/// Starts a thread for each share.
struct SpawningPool {
  int count;

  [[nodiscard]] int workers() const { return count; }
  void run(int shares, wp::Task task) const {
    std::vector<std::thread> threads;
    for (int i = 0; i < shares; ++i) threads.emplace_back(task, i);
    for (std::thread& thread : threads) thread.join();
  }
};

}  // namespace

TEMPLATE_TEST_CASE("eight threads share one operator", "[threads]", test::F32Nhwc, test::Bf16Nchw) {
  using T = typename TestType::Element;
  for (const auto& operation : test::operations<T, TestType::layout>({1, 12, {20, 20}})) {
    const auto x = test::Random(1).tensor<T, TestType::layout>(operation.input);
    const auto expected = operation(x);
    std::atomic<int> same = 0;
    const auto call = [&](int /*thread*/) { same += test::same_bits(operation(x), expected) ? 1 : 0; };
    SpawningPool{8}.run(8, wp::Task(call));
    INFO(operation.name);
    CHECK(same == 8);
  }
}

TEMPLATE_TEST_CASE("every executor gives the serial result", "[threads]", test::F32Nhwc, test::F16Nchw) {
  using T = typename TestType::Element;
  Eigen::ThreadPool eigen(3);
  for (const auto& operation : test::operations<T, TestType::layout>(medium)) {
    INFO(operation.name);
    const auto x = test::Random(1).tensor<T, TestType::layout>(operation.input);
    const auto expected = operation(x);
    CHECK(test::same_bits(operation(x, eigen), expected));
    for (const int workers : {1, 2, 7, 64}) {
      SpawningPool pool{workers};
      CHECK(test::same_bits(operation(x, pool), expected));
    }
  }
}

TEST_CASE("a call from inside Eigen's pool does not wait for itself", "[threads]") {
  Eigen::ThreadPool eigen(2);
  const auto operation = test::operations<float, wp::nhwc>(medium).front();
  const auto x = test::Random(1).tensor<float, wp::nhwc>(operation.input);
  const auto expected = operation(x);
  std::atomic<int> same = 0;
  std::latch done(4);
  for (int i = 0; i < 4; ++i)
    eigen.Schedule([&] {
      same += test::same_bits(operation(x, eigen), expected) ? 1 : 0;
      done.count_down();
    });
  done.wait();
  CHECK(same == 4);
}

#ifdef _OPENMP
// ThreadSanitizer cannot see inside the OpenMP runtime, so its run leaves this tag out.
TEST_CASE("OpenMP gives the serial result, also from a parallel region", "[openmp]") {
  for (const auto& operation : test::operations<float, wp::nchw>(medium)) {
    const auto x = test::Random(1).tensor<float, wp::nchw>(operation.input);
    const auto expected = operation(x);
    int same = test::same_bits(operation(x, wp::openmp(3)), expected) ? 1 : 0;
#pragma omp parallel for num_threads(2) reduction(+ : same)
    for (int i = 0; i < 2; ++i) same += test::same_bits(operation(x, wp::openmp(3)), expected) ? 1 : 0;
    INFO(operation.name);
    CHECK(same == 3);
  }
}
#endif

TEST_CASE("the programs' executor has the threads that were asked for", "[executor]") {
  const auto operation = test::operations<float, wp::nhwc>(medium).front();
  const auto x = test::Random(1).tensor<float, wp::nhwc>(operation.input);
  for (const int threads : {1, 3, 2, 3}) {
    const wp::Executor executor = tools::executor(threads);
    std::vector<std::thread::id> ids(static_cast<std::size_t>(threads));
    executor.run(threads, [&](int i) { ids[static_cast<std::size_t>(i)] = std::this_thread::get_id(); });
    CHECK(executor.workers() == threads);
    CHECK(std::ranges::count(ids, std::this_thread::get_id()) == 1);
    CHECK(test::same_bits(operation(x, executor), operation(x)));
  }
  CHECK_THROWS(tools::executor(0));
}

TEMPLATE_TEST_CASE("64 workers share one image evenly", "[.large]", test::F32Nhwc, test::F32Nchw) {
  /// Counts the outputs that each share writes.
  struct CountingPool {
    const wp::Tensor<float, TestType::layout>& y;
    std::vector<Index> written = {};

    [[nodiscard]] int workers() const { return 64; }
    void run(int shares, wp::Task task) {
      for (Index i = 0, before = 0; i < shares; before += written[static_cast<std::size_t>(i++)]) {
        task(static_cast<int>(i));
        written.push_back(std::count_if(y.begin(), y.end(), [](float v) { return !std::isnan(v); }) - before);
      }
    }
  };
  for (const wp::Shape& shape : {wp::Shape{1, 64, {224, 224}}, {1, 512, {28, 28}}, {1, 3, {1080, 1920}}}) {
    for (const auto& operation : test::operations<float, TestType::layout>(shape)) {
      const wp::Tensor<float, TestType::layout> x(operation.input, 1);
      wp::Tensor<float, TestType::layout> y(operation.output, NAN);
      CountingPool pool{y};
      operation.run(x, y, pool, {});
      INFO(to_string(shape) << ": " << operation.name << " on " << pool.written.size());
      // A small job takes only as many workers as it can keep busy.
      if (shape.size() > 1'000'000) CHECK(pool.written.size() > 16);
      if (pool.written.size() == 64) CHECK(std::ranges::max(pool.written) * 64 <= y.size() * 3 / 2);
    }
  }
}
