// Views, events, threads and refusals. Meson builds this with and without the bindings' exceptions.
#include <thread>

#include "opencl/device.hpp"

using namespace test;

namespace {

using Pool = wp::opencl::Pool<float, wp::nhwc>;
using Tensor = wp::Tensor<float, wp::nhwc>;

const wp::PoolOptions options{.kind = wp::PoolKind::max, .kernel = 2};
const wp::Shape large{2, 4, {8, 8}};
const wp::Shape small{2, 4, {4, 4}};

const Pool& pool() {
  static const Pool shared(context()(), options, 2);
  return shared;
}

cl::Buffer floats(Index count, cl_mem_flags flags = CL_MEM_READ_WRITE) {
  return {context(), flags, wp::detail::to_size(count) * sizeof(float)};
}

/// The reason for which both `check` and the call refuse.
std::string refusal(const wp::opencl::View& x, const wp::opencl::View& y,
                    const cl::CommandQueue& on = queue()) {
  const std::string reason = error_from([&] { pool()(on, x, y); });
  CHECK(pool().check(on, x, y).value_or("") == reason);
  return reason;
}

}  // namespace

TEST_CASE("interleaved slices of one buffer may be the input and the output") {
  for (const Index first : {4, 5}) {
    Tensor both = Random(1).tensor<float, wp::nhwc>({2, 12, {9, 9}});
    const auto x = both.view().channels(0, 4).crop({1, 0}, large.spatial);
    const auto y = both.view().channels(first, 4).crop({2, 3}, small.spatial);
    const cl::Buffer buffer = upload(both);
    const wp::opencl::View input{buffer(), large, x.data() - both.data(), x.strides()};
    const wp::opencl::View output{buffer(), small, y.data() - both.data(), y.strides()};
    CHECK(mentions(pool().describe(input, output), first == 4 ? "vectors of 4" : "vectors of 1"));
    pool()(queue()(), input, output);
    const wp::Pool<float, wp::nhwc> on_host(options);
    on_host(x, y);
    CHECK(same_bits(download<float, wp::nhwc>(buffer, both.shape()), both));
  }
}

TEST_CASE("a buffer over host memory needs only an element's alignment") {
  Tensor memory = Random(2).tensor<float, wp::nhwc>({3, 4, {8, 8}});
  const cl::Buffer x(context(), CL_MEM_USE_HOST_PTR, 512 * sizeof(float), memory.data() + 1);
  const cl::Buffer y = floats(small.size());
  pool()(queue(), {x, large}, {y, small});
  const Tensor want = wp::Pool<float, wp::nhwc>(options)({memory.data() + 1, large});
  CHECK(same_bits(download<float, wp::nhwc>(y, small), want));
  CHECK(refusal({x, large}, {cl::Buffer(context(), CL_MEM_USE_HOST_PTR, 128 * sizeof(float), memory.data()),
                             small}) == "output overlaps input");
}

TEST_CASE("a call waits for its events, and does not block") {
  const Tensor x = Random(3).tensor<float, wp::nhwc>(large);
  const cl::Buffer y = floats(small.size());
  for (const Index batch : {2, 0}) {
    cl::UserEvent gate(context());
    const cl::Event done = pool()(queue(), {upload(x), {batch, 4, {8, 8}}}, {y, {batch, 4, {4, 4}}}, {gate});
    CHECK(done.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() > CL_RUNNING);
    gate.setStatus(CL_COMPLETE);
    CHECK(done.wait() == CL_SUCCESS);
    CHECK(flatten(download<float, wp::nhwc>(y, small)) == on_cpu(options, x));
  }
  CHECK(refusal({cl::Buffer(), {0, 4, {8, 8}}}, {cl::Buffer(), {0, 4, {4, 4}}}).empty());
}

TEST_CASE("threads may share a pool") {
  constexpr Index threads = 4, each = 200;
  const Tensor x = Random(4).tensor<float, wp::nhwc>({threads * each, 4, {8, 8}});
  const wp::Shape shape = pool().output_shape(x.shape());
  const cl::Buffer input = upload(x), output = upload(Tensor(shape, not_a_number));
  std::vector<std::thread> callers;
  for (Index t = 0; t < threads; ++t)
    callers.emplace_back([&, t] {
      for (Index image = t; image < shape.batch; image += threads)
        pool()(queue(), {input, {1, 4, {8, 8}}, image * 256}, {output, {1, 4, {4, 4}}, image * 64});
    });
  for (std::thread& caller : callers) caller.join();
  CHECK(flatten(download<float, wp::nhwc>(output, shape)) == on_cpu(options, x));
}

TEST_CASE("bad arguments are refused by name") {
  cl::Buffer x = floats(512);
  const cl::Buffer y = floats(128);
  CHECK(refusal({x, large}, {y, small}).empty());
  CHECK(refusal({x, large, 1}, {y, small}) == "input needs 2052 bytes, but its buffer has 2048");
  CHECK(refusal({x, large}, {floats(127), small}) == "output needs 512 bytes, but its buffer has 508");
  CHECK(mentions(refusal({x, large, -1}, {y, small}), "offset"));
  CHECK(mentions(refusal({x, {2, 4, {64}}}, {y, small}), "rank"));
  CHECK(mentions(refusal({x, {2, 4, {1, 8}}}, {y, small}), "does not fit"));
  CHECK(mentions(refusal({x, large}, {y, {2, 4, {4, 3}}}), "output has shape"));
  CHECK(mentions(refusal({x, large}, {y, small, 0, wp::Strides{0, 1, {16, 4}}}), "elements overlap"));
  CHECK(mentions(refusal({x, large, 0, wp::dense_strides(large, wp::nchw)}, {y, small}), "innermost"));
  CHECK(mentions(refusal({cl::Buffer(), large}, {y, small}), "null buffer"));
  CHECK(mentions(refusal({floats(512, CL_MEM_WRITE_ONLY), large}, {y, small}), "write-only"));
  CHECK(mentions(refusal({x, large}, {floats(128, CL_MEM_READ_ONLY), small}), "read-only"));

  const cl_buffer_region tail{1024, 1024};
  const cl::Buffer part = x.createSubBuffer(CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &tail);
  CHECK(refusal({x, large}, {x, small, 384}) == "output overlaps input");
  CHECK(refusal({x, large}, {part, small}) == "output overlaps input");
  CHECK(!pool().check(queue(), {x, {1, 4, {8, 8}}}, {part, {1, 4, {4, 4}}}));

  const cl::Context other(wp::opencl::default_device());
  CHECK(
      mentions(refusal({cl::Buffer(other, CL_MEM_READ_WRITE, 2048), large}, {y, small}), "another context"));
  CHECK(refusal({x, large}, {y, small}, cl::CommandQueue(other)) == "queue belongs to another context");
  CHECK(pool().check(queue(), {x, large}, {y, small}, {cl::UserEvent(other)}) ==
        "an event belongs to another context");

  CHECK(!wp::opencl::check_device());
  CHECK(mentions(Pool::check(options, 4).value_or(""), "rank is 4"));
  CHECK(mentions(error_from([] { Pool(context(), {.kind = options.kind, .kernel = {2, 2}}, 3); }), "kernel"));
}

TEST_CASE("OpenCL's failures name the call and the code") {
  CHECK(error_from([] { Pool(cl::Context(), options, 2); }) ==
        "clGetContextInfo failed with OpenCL error -34");
  CHECK(error_from([] { pool()(queue(), {floats(512), large}, {floats(128), small}, {cl::Event()}); }) ==
        "clGetEventInfo failed with OpenCL error -58");
  const std::string log = error_from([] { wp::detail::gpu::build(context(), "#error a broken source"); });
  CHECK(log.starts_with("clBuildProgram failed with OpenCL error -11"));
  CHECK(mentions(log, "a broken source"));
}
