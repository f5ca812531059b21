// Forward pooling on an OpenCL 1.2 device, in the caller's context, queue and buffers. Nothing else in the
// library includes this. Link with -lOpenCL.
#pragma once

#ifndef CL_HPP_TARGET_OPENCL_VERSION
#define CL_HPP_TARGET_OPENCL_VERSION 120
#endif
// The bindings' default minimum is 2.0, which they refuse under a lower target.
#if !defined(CL_HPP_MINIMUM_OPENCL_VERSION) && CL_HPP_TARGET_OPENCL_VERSION < 200
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#endif

#include <CL/opencl.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "pool/opencl/plan.hpp"
#include "winopool/detail/element.hpp"
#include "winopool/detail/footprint.hpp"

namespace winopool::opencl {

/// A counted reference, from an object of the C++ bindings or from a C handle that the caller still owns.
template <class Object>
struct Handle : Object {
  Handle(const Object& object) : Object(object) {}
  Handle(typename Object::cl_type handle) : Object(handle, true) {}
};

/// A tensor in a buffer. The offset and the strides count elements.
struct View {
  Handle<cl::Buffer> buffer;
  Shape shape;
  Index offset = 0;
  std::optional<Strides> strides = {};  ///< dense, if left out
};

}  // namespace winopool::opencl

namespace winopool::detail::gpu {

/// Makes a call through the bindings, which return or throw its code as the user has configured them.
template <class Call>
Refusal attempt(std::string_view name, const Call& call) {
  cl_int code = CL_SUCCESS;
#ifdef CL_HPP_ENABLE_EXCEPTIONS
  try {
    code = call();
  } catch (const cl::Error& error) {
    code = error.err();
  }
#else
  code = call();
#endif
  return code == CL_SUCCESS ? Refusal() : concat(name, " failed with OpenCL error ", code);
}

inline Refusal find_device(cl::Device& found) {
  std::vector<cl::Platform> platforms;
  const Refusal failure = attempt("clGetPlatformIDs", [&] { return cl::Platform::get(&platforms); });
  for (const cl_device_type type :
       std::initializer_list<cl_device_type>{CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL})
    for (const cl::Platform& platform : platforms) {
      std::vector<cl::Device> devices;
      if (attempt("clGetDeviceIDs", [&] { return platform.getDevices(type, &devices); }) || devices.empty())
        continue;
      found = devices.front();
      return {};
    }
  return concat("no OpenCL device was found: install your GPU's OpenCL driver, or PoCL for the CPU",
                failure ? concat(" (", *failure, ")") : "");
}

/// A source built for every device of a context.
inline cl::Program build(const cl::Context& context, const std::string& source) {
  cl::Program program;
  require(attempt("clCreateProgramWithSource", [&] {
    cl_int code = CL_SUCCESS;
    program = cl::Program(context, source, false, &code);
    return code;
  }));
  if (Refusal failure = attempt("clBuildProgram", [&] { return program.build("-cl-std=CL1.2 -w"); })) {
    attempt("clGetProgramBuildInfo", [&] {
      for (const auto& entry : program.getBuildInfo<CL_PROGRAM_BUILD_LOG>()) *failure += "\n" + entry.second;
      return CL_SUCCESS;
    });
    fail(*failure);
  }
  return program;
}

/// A plan's kernels, ready to enqueue.
class DeviceKernels {
 public:
  DeviceKernels(const cl::Context& context, const DevicePlan& plan) {
    std::vector<cl::Device> devices;
    require(attempt("clGetContextInfo", [&] { return context.getInfo(CL_CONTEXT_DEVICES, &devices); }));
    const cl::Program program = build(context, plan.source());
    for (Index i = 0; i < plan.variants(); ++i) {
      teams_[i] = create(program, concat("teams", i), devices);
      if (plan.rows() > 0) strips_[i] = create(program, concat("strips", i), devices);
    }
  }

  /// The work-items in a work-group: a power of two that every kernel can have on every device.
  [[nodiscard]] Index group() const { return static_cast<Index>(group_); }

  cl::Event enqueue(const cl::CommandQueue& queue, const Launch& launch, const cl::Buffer& x,
                    const cl::Buffer& y, const std::vector<cl::Event>& after) {
    cl::Kernel& kernel = (launch.teams ? teams_ : strips_)[static_cast<Index>(launch.variant)];
    const cl::NDRange items(to_size(round_up(launch.job.items * launch.team(), group())));
    cl::Event done;
    const std::lock_guard lock(arguments_);
    require(attempt("clSetKernelArg", [&] { return kernel.setArg(0, x); }));
    require(attempt("clSetKernelArg", [&] { return kernel.setArg(1, y); }));
    require(attempt("clSetKernelArg", [&] { return kernel.setArg(2, launch.job); }));
    require(attempt("clEnqueueNDRangeKernel", [&] {
      return queue.enqueueNDRangeKernel(kernel, cl::NullRange, items, cl::NDRange(group_), &after, &done);
    }));
    return done;
  }

 private:
  cl::Kernel create(const cl::Program& program, const std::string& name,
                    const std::vector<cl::Device>& devices) {
    cl::Kernel kernel;
    require(attempt("clCreateKernel", [&] {
      cl_int code = CL_SUCCESS;
      kernel = cl::Kernel(program, name.c_str(), &code);
      return code;
    }));
    for (const cl::Device& device : devices) {
      std::size_t most = 0;
      require(attempt("clGetKernelWorkGroupInfo",
                      [&] { return kernel.getWorkGroupInfo(device, CL_KERNEL_WORK_GROUP_SIZE, &most); }));
      group_ = std::min(group_, std::bit_floor(most));
    }
    return kernel;
  }

  Array<cl::Kernel, 3> strips_, teams_;  // by variant
  std::size_t group_ = max_group;
  std::mutex arguments_;  // a kernel holds one set of them, from clSetKernelArg until it is enqueued
};

/// What OpenCL knows about a buffer.
struct BufferInfo {
  cl_context context = nullptr;
  cl_mem_flags flags = 0;
  std::size_t bytes = 0;
  cl_mem space = nullptr;      ///< the buffer or its parent, or null for the host's memory
  std::uintptr_t address = 0;  ///< in that space

  Refusal read(const cl::Buffer& buffer) {
    Refusal failure;
    const auto get = [&](cl_mem_info name, auto* value) {
      if (!failure) failure = attempt("clGetMemObjectInfo", [&] { return buffer.getInfo(name, value); });
    };
    cl_mem parent = nullptr;
    std::size_t origin = 0;
    void* host = nullptr;
    get(CL_MEM_CONTEXT, &context);
    get(CL_MEM_FLAGS, &flags);
    get(CL_MEM_SIZE, &bytes);
    get(CL_MEM_ASSOCIATED_MEMOBJECT, &parent);
    get(CL_MEM_OFFSET, &origin);
    if ((flags & CL_MEM_USE_HOST_PTR) != 0) get(CL_MEM_HOST_PTR, &host);
    space = host != nullptr ? nullptr : parent != nullptr ? parent : buffer();
    // A device's allocation is aligned, and views take address 0 for a missing tensor.
    address = host != nullptr ? reinterpret_cast<std::uintptr_t>(host) : origin + line_bytes;
    return failure;
  }
};

/// A view with its buffer's memory, in the forms that the checks and the plan take.
template <class T, Layout L>
struct Located {
  const opencl::View& view;
  BufferInfo memory = {};

  [[nodiscard]] Strides strides() const {
    return view.strides ? *view.strides : dense_strides(view.shape, L);
  }
  [[nodiscard]] std::uintptr_t address() const { return memory.address + to_size(view.offset) * sizeof(T); }
  /// Only for checks: its pointer leads nowhere.
  [[nodiscard]] View<T, L> addresses() const {
    return {reinterpret_cast<T*>(address()), view.shape, strides()};
  }
  [[nodiscard]] Operand operand() const { return {view.offset, strides(), address() % vector_bytes == 0}; }

  /// Fills `memory`, unless the tensor has no elements and so needs none.
  Refusal check(std::string_view name, const cl::Context& context, cl_mem_flags forbidden) {
    if (auto refusal = check_shape(name, view.shape)) return refusal;
    const Strides steps = strides();
    if (auto refusal = check_strides(name, view.shape, steps, L)) return refusal;
    if (view.offset < 0 || view.offset > max_elements)
      return concat(name, " has an offset of ", view.offset, ", but it must be from 0 to 2^48");
    if (view.shape.batch == 0) return {};
    if (view.buffer() == nullptr) return concat(name, " has a null buffer");
    if (auto refusal = memory.read(view.buffer)) return refusal;
    if (memory.context != context()) return concat(name, "'s buffer belongs to another context");
    if ((memory.flags & forbidden) != 0)
      return concat(name, "'s buffer is ", forbidden == CL_MEM_READ_ONLY ? "read-only" : "write-only");
    Index last =
        view.offset + (view.shape.batch - 1) * steps.batch + (view.shape.channels - 1) * steps.channel;
    for (Index i = 0; i < view.shape.rank(); ++i) last += (view.shape.spatial[i] - 1) * steps.spatial[i];
    const std::size_t needed = to_size(last + 1) * sizeof(T);
    if (needed > memory.bytes)
      return concat(name, " needs ", needed, " bytes, but its buffer has ", memory.bytes);
    if (memory.address % sizeof(T) != 0) return concat(name, "'s host pointer is not aligned to an element");
    return {};
  }
};

}  // namespace winopool::detail::gpu

namespace winopool::opencl {

/// Why `default_device` would throw, if it would.
[[nodiscard]] inline Refusal check_device() {
  cl::Device device;
  return detail::gpu::find_device(device);
}

/// The first GPU, or else the first device of any kind.
[[nodiscard]] inline cl::Device default_device() {
  cl::Device device;
  detail::require(detail::gpu::find_device(device));
  return device;
}

/// Immutable once built. It takes any input size of its rank, and many threads may call it at once. Copies
/// share the program.
template <class T, Layout L>
class Pool {
  static_assert(is_element<T>, "wp::opencl::Pool's element type must be float, wp::f16 or wp::bf16");

 public:
  /// Builds the program for every device of the context. `rank` is the number of spatial axes.
  Pool(const Handle<cl::Context>& context, const PoolOptions& options, Index rank)
      : context_(context), plan_{options, rank, L, element_name<T>, sizeof(T)} {
    detail::require(check(options, rank));
    kernels_ = std::make_shared<detail::gpu::DeviceKernels>(context_, plan_);
  }

  /// Why the constructor would refuse these, if it would.
  [[nodiscard]] static Refusal check(const PoolOptions& options, Index rank) {
    if (rank < 1 || rank > max_rank) return detail::concat("rank is ", rank, ", but must be from 1 to 3");
    return detail::check_pooling(options, rank);
  }
  /// Why `output_shape` would throw, if it would.
  [[nodiscard]] Refusal check(const Shape& input) const {
    if (input.rank() != plan_.rank)
      return detail::concat("input has ", input.rank(), " spatial axes, but the rank is ", plan_.rank);
    return detail::check_pooling(plan_.options, input);
  }
  /// Why the call would refuse these, if it would.
  [[nodiscard]] Refusal check(const Handle<cl::CommandQueue>& queue, const View& x, const View& y,
                              const std::vector<cl::Event>& after = {}) const {
    if (auto refusal = check_owners(queue, after)) return refusal;
    detail::gpu::Launch launch{};
    return prepare(x, y, launch);
  }

  /// Enqueues the pooling, to start once the events in `after` are complete. It does not wait or flush.
  cl::Event operator()(const Handle<cl::CommandQueue>& queue, const View& x, const View& y,
                       const std::vector<cl::Event>& after = {}) const {
    detail::gpu::Launch launch{};
    detail::require(check_owners(queue, after));
    detail::require(prepare(x, y, launch));
    if (launch.job.items > 0) return kernels_->enqueue(queue, launch, x.buffer, y.buffer, after);
    cl::Event done;
    detail::require(detail::gpu::attempt("clEnqueueMarkerWithWaitList",
                                         [&] { return queue.enqueueMarkerWithWaitList(&after, &done); }));
    return done;
  }

  [[nodiscard]] const PoolOptions& options() const { return plan_.options; }
  [[nodiscard]] Shape output_shape(const Shape& input) const {
    detail::require(check(input));
    return detail::pooled_shape(plan_.options, input);
  }
  /// The kernel that a call would use, in words.
  [[nodiscard]] std::string describe(const View& x, const View& y) const {
    detail::gpu::Launch launch{};
    detail::require(prepare(x, y, launch));
    return detail::concat(plan_.options.kind.value, " pooling, OpenCL ", launch.teams ? "teams" : "strips",
                          " of ", launch.teams ? launch.team() : plan_.rows(), ", vectors of ",
                          plan_.lanes(launch.variant),
                          launch.variant == detail::gpu::Variant::wide ? ", 64-bit indices" : "");
  }

 private:
  /// Not every driver checks these.
  [[nodiscard]] Refusal check_owners(const cl::CommandQueue& queue,
                                     const std::vector<cl::Event>& after) const {
    const auto check_owner = [&](std::string_view name, std::string_view call, const auto& object,
                                 cl_uint info) {
      cl_context owner = nullptr;
      if (auto failure = detail::gpu::attempt(call, [&] { return object.getInfo(info, &owner); }))
        return failure;
      return owner == context_() ? Refusal() : detail::concat(name, " belongs to another context");
    };
    for (const cl::Event& event : after)
      if (auto refusal = check_owner("an event", "clGetEventInfo", event, CL_EVENT_CONTEXT)) return refusal;
    return check_owner("queue", "clGetCommandQueueInfo", queue, CL_QUEUE_CONTEXT);
  }

  [[nodiscard]] Refusal prepare(const View& x, const View& y, detail::gpu::Launch& launch) const {
    detail::gpu::Located<T, L> input{x}, output{y};
    if (auto refusal = check(x.shape)) return refusal;
    if (auto refusal = input.check("input", context_, CL_MEM_WRITE_ONLY)) return refusal;
    if (auto refusal = output.check("output", context_, CL_MEM_READ_ONLY)) return refusal;
    if (auto refusal = detail::check_output("output", output.addresses(), output_shape(x.shape)))
      return refusal;
    if (input.memory.space == output.memory.space)
      if (auto refusal =
              detail::check_disjoint({{"output", output.addresses()}}, {{"input", input.addresses()}}))
        return refusal;
    launch = plan_.launch(x.shape, input.operand(), output.operand(), kernels_->group());
    return {};
  }

  cl::Context context_;
  detail::gpu::DevicePlan plan_;
  std::shared_ptr<detail::gpu::DeviceKernels> kernels_;
};

}  // namespace winopool::opencl
