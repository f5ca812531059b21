// The device's results against the CPU's. Building a program is slow, so each serves several shapes.
#include "opencl/device.hpp"

using namespace test;
using enum wp::PoolKind;

namespace {

struct Case {
  wp::PoolOptions options;
  std::vector<wp::Extents> sizes;
};

/// Whole and partial vectors of channels, on plain data and then with NaNs and infinities. Some size must use
/// `kernel`.
template <class Format>
void check(const Case& given, const char* kernel) {
  using T = typename Format::Element;
  const wp::opencl::Pool<T, Format::layout> pool(context(), given.options, given.sizes[0].size());
  Random random(1);
  std::string plans;
  for (const wp::Extents& size : given.sizes)
    for (const Index channels : {1, 3, 24}) {
      auto x = random.tensor<T, Format::layout>({2, channels, size});
      check_against_cpu(pool, x);
      for (const float special : {not_a_number, infinity, -infinity, infinity, -infinity})
        x.data()[random.between(0, x.size() - 1)] = T(special);
      plans += check_against_cpu(pool, x);
    }
  check_paths(plans, {kernel, "vectors of 1"});
  if (Format::layout == wp::nhwc) check_paths(plans, {sizeof(T) == 2 ? "vectors of 8" : "vectors of 4"});
}

}  // namespace

TEST_CASE("small windows match the CPU") {
  const std::vector<wp::Extents> maps{{1, 1}, {5, 4}, {17, 35}};
  check<F32Nchw>({{.kind = max, .kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true}, maps}, "strips");
  check<F32Nhwc>({{.kind = avg_exclude_pad, .kernel = 3, .stride = 1, .padding = 1}, maps}, "strips");
  check<F16Nchw>({{.kind = avg_include_pad, .kernel = 3, .stride = 2, .padding = 1, .ceil_mode = true},
                  {{6, 8}, {19, 4}}},
                 "strips");
  check<F16Nhwc>({{.kind = max, .kernel = 2, .padding = wp::same_lower}, maps}, "strips");
  check<Bf16Nchw>({{.kind = l2, .kernel = {2, 3}, .stride = {3, 1}, .padding = wp::same_upper}, maps},
                  "strips");
  check<Bf16Nhwc>(
      {{.kind = avg_include_pad, .kernel = 4, .stride = 3, .padding = 2, .ceil_mode = true}, {{3}, {301}}},
      "strips");
}

TEST_CASE("dilated windows, and those with no element, match the CPU") {
  const wp::Sides wide{.before = {5, 0, 4}, .after = {1, 6, 3}};
  const std::vector<wp::Extents> volumes{{1, 1, 1}, {4, 9, 7}};
  check<F32Nhwc>(
      {{.kind = max, .kernel = 2, .stride = {1, 1, 2}, .padding = wide, .dilation = {2, 3, 2}}, volumes},
      "strips");
  check<Bf16Nhwc>({{.kind = max, .kernel = 3, .stride = {1, 2, 1}, .padding = wide}, volumes}, "strips");
  check<Bf16Nchw>({{.kind = avg_exclude_pad, .kernel = {3, 2, 2}, .stride = 1, .padding = wide}, volumes},
                  "strips");
  check<F16Nchw>({{.kind = max, .kernel = 300, .stride = 97, .padding = 700, .dilation = 2}, {{1}, {1000}}},
                 "teams");
  check<F32Nchw>(
      {{.kind = avg_include_pad, .kernel = {2, 9}, .padding = {3, 20}, .dilation = 2, .ceil_mode = true},
       {{1, 1}, {8, 61}}},
      "teams");
}

TEST_CASE("long and adaptive windows match the CPU") {
  check<F32Nchw>({{.kind = avg_exclude_pad, .kernel = 7, .stride = 1}, {{7, 7}, {12, 7}, {13, 20}}}, "teams");
  check<Bf16Nhwc>({{.kind = max, .kernel = 13, .stride = 1, .padding = 6}, {{19, 19}}}, "strips");
  check<F16Nhwc>({{.kind = l2, .kernel = 7, .stride = 3, .padding = 2}, {{3, 3, 3}, {9, 14, 10}}}, "teams");
  check<F32Nchw>({{.kind = l2, .adaptive = {2, 3, 5}}, {{1, 2, 3}, {4, 9, 10}, {13, 17, 23}}}, "teams");
  check<F16Nhwc>({{.kind = avg_exclude_pad, .adaptive = {7, 1}}, {{3, 5}, {14, 14}, {30, 41}}}, "teams");
  check<Bf16Nchw>({{.kind = max, .adaptive = 1}, {{1, 1}, {7, 7}, {56, 33}}}, "teams");
}

TEMPLATE_TEST_CASE("an exact sum gives the correctly rounded mean on the device", "", F32Nchw, F32Nhwc) {
  Random random(1);
  const auto x = whole_numbers<float, TestType::layout>(random, {2, 8, {23, 31}});
  for (const wp::PoolOptions& options :
       {wp::PoolOptions{.kind = avg_exclude_pad, .kernel = 3, .stride = 1, .padding = 1},
        {.kind = avg_include_pad, .adaptive = {3, 5}}}) {
    const wp::opencl::Pool<float, TestType::layout> pool(context(), options, 2);
    const wp::Shape shape = pool.output_shape(x.shape());
    const wp::opencl::View y{upload(wp::Tensor<float, TestType::layout>(shape, 0)), shape};
    pool(queue(), {upload(x), x.shape()}, y);
    CHECK(count_misrounded<float>(flatten(download<float, TestType::layout>(y.buffer, shape)),
                                  reference_pool(options, x.shape(), flatten(x))) == 0);
  }
}

TEMPLATE_TEST_CASE("a long sum stays accurate", "", F32Nchw, F32Nhwc) {
  const wp::opencl::Pool<float, TestType::layout> pool(context(), {.kind = avg_include_pad, .adaptive = 1},
                                                       1);
  // Equal terms make every rounding error of a plain running sum point the same way.
  const wp::Tensor<float, TestType::layout> x({1, 2, {1 << 21}}, 1000.1F);
  const wp::opencl::View y{cl::Buffer(context(), CL_MEM_READ_WRITE, 8), {1, 2, {1}}};
  pool(queue(), {upload(x), x.shape()}, y);
  const auto means = flatten(download<float, TestType::layout>(y.buffer, y.shape));
  CHECK(count_wrong<float>(avg_include_pad, means, {1000.1F, 1000.1F}) == 0);
}

TEMPLATE_TEST_CASE("every 16-bit value is widened and rounded as on the CPU", "", F16Nhwc, Bf16Nhwc) {
  using T = typename TestType::Element;
  const wp::PoolOptions options{.kind = avg_exclude_pad, .kernel = 2, .stride = 1};
  const wp::opencl::Pool<T, wp::nhwc> pool(context(), options, 1);
  for (const Index channels : {1, 8}) {
    // The mean of two neighbouring values is a tie.
    wp::Tensor<T, wp::nhwc> x({1, channels, {1 << 16}});
    for (Index i = 0; i < x.size(); ++i)
      x.data()[i] = std::bit_cast<T>(static_cast<std::uint16_t>(i / channels));
    const auto want = wp::Pool<T, wp::nhwc>(options)(x);
    const cl::Buffer y = upload(wp::Tensor<T, wp::nhwc>(want.shape(), T(77)));
    pool(queue(), {upload(x), x.shape()}, {y, want.shape()});
    CHECK(count_wrong<T>(max, flatten(download<T, wp::nhwc>(y, want.shape())), flatten(want)) == 0);
  }
}

TEST_CASE("positions past 2^31 get 64-bit indices") {
  const Index far = wp::max_parameter;
  const wp::opencl::Pool<float, wp::nhwc> strips(
      context(), {.kind = avg_include_pad, .kernel = 2, .stride = {far, 1}, .padding = {far, 0}}, 2);
  const auto x = Random(2).tensor<float, wp::nhwc>({2, 4, {5, 6}});
  CHECK(mentions(check_against_cpu(strips, x), "64-bit"));

  const wp::opencl::Pool<float, wp::nchw> teams(context(), {.kind = max, .adaptive = 70001}, 1);
  CHECK(mentions(check_against_cpu(teams, Random(3).tensor<float, wp::nchw>({1, 2, {130000}})), "64-bit"));
}

TEST_CASE("elements past 2^31 are reached") {
  // Only a few pages of the buffer are touched.
  const Index far = (Index{1} << 31) + 8;
  const std::size_t bytes = wp::detail::to_size(far + 8) * sizeof(wp::f16);
  if (wp::opencl::default_device().getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>() < bytes) {
    WARN("skipped: the device has no room for a buffer of 4 GiB");
    return;
  }
  const cl::Buffer buffer(context(), CL_MEM_READ_WRITE, bytes);
  const wp::opencl::Pool<wp::f16, wp::nhwc> pool(context(),
                                                 {.kind = max, .kernel = 2, .padding = wp::same_upper}, 1);
  const auto values = Random(5).tensor<wp::f16, wp::nhwc>({2, 8, {1}});
  queue().enqueueWriteBuffer(buffer, CL_TRUE, 0, 16, values.data());
  queue().enqueueWriteBuffer(buffer, CL_TRUE, bytes - 16, 16, values.data() + 8);
  const cl::Buffer y = upload(wp::Tensor<wp::f16, wp::nhwc>(values.shape(), wp::f16(77)));

  pool(queue(), {buffer, values.shape(), 0, wp::Strides{far, 1, {8}}}, {y, values.shape()});
  CHECK(same_bits(download<wp::f16, wp::nhwc>(y, values.shape()), values));
  pool(queue(), {buffer, {1, 8, {2}}, 0, wp::Strides{0, 1, {far}}}, {y, {1, 8, {1}}});
  const auto want = wp::Pool<wp::f16, wp::nhwc>(pool.options())({values.data(), {1, 8, {2}}});
  CHECK(same_bits(download<wp::f16, wp::nhwc>(y, want.shape()), want));
}

TEST_CASE("a radix divides every 31-bit number exactly") {
  Random random(4);
  Index wrong = 0;
  for (int i = 0; i < 100000; ++i) {
    const Index top = (Index{1} << 31) - 1;
    const wp::detail::gpu::Radix radix(random.between(1, top >> (i % 31)));
    for (const Index n : {top, top / radix.base * radix.base, top / radix.base * radix.base - 1})
      wrong += ((n * radix.magic >> 32) + n) >> radix.shift != n / radix.base || radix.magic >> 32 != 0;
  }
  CHECK(wrong == 0);
}
