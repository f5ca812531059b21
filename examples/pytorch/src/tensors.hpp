// PyTorch's tensors and threads, as winopool takes them.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/empty.h>
#include <sys/mman.h>
#include <torch/csrc/stable/c/shim.h>

#include "winopool/detail/element.hpp"
#include "winopool/executor.hpp"
#include "winopool/tensor.hpp"

namespace winopool_torch {

namespace wp = winopool;

/// Whether a tensor is its memory and no more, holds something, and has one of winopool's types.
inline bool is_plain(const at::Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  return (type == at::kFloat || type == at::kHalf || type == at::kBFloat16) && tensor.is_cpu() &&
         tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_neg() &&
         !tensor._is_zerotensor() && !at::isTensorSubclassLike(tensor) && tensor.numel() > 0;
}

/// Calls `function.operator()<T, L>()` with winopool's names for a plain tensor's type and a format.
template <class Function>
auto with_format(at::ScalarType type, at::MemoryFormat format, const Function& function) {
  const auto with_layout = [&]<class T>(T) {
    return format == at::MemoryFormat::Contiguous ? function.template operator()<T, wp::nchw>()
                                                  : function.template operator()<T, wp::nhwc>();
  };
  if (type == at::kFloat) return with_layout(float());
  return type == at::kHalf ? with_layout(wp::f16()) : with_layout(wp::bf16());
}

/// Of a tensor with `rank` spatial axes, which may lack the batch's.
inline wp::Shape shape_of(at::IntArrayRef sizes, wp::Index rank) {
  const std::size_t channels = sizes.size() - static_cast<std::size_t>(rank) - 1;
  return {channels == 0 ? 1 : sizes[0], sizes[channels], sizes.slice(channels + 1)};
}

/// PyTorch's sizes for a shape, with a batch axis if that makes `axes` of them.
inline at::DimVector sizes_of(const wp::Shape& shape, wp::Index axes) {
  at::DimVector sizes{shape.batch, shape.channels};
  sizes.append(shape.spatial.begin(), shape.spatial.end());
  return {sizes.end() - axes, sizes.end()};
}

/// An uninitialised result. It asks for huge pages, as `wp::Tensor` does, since a large tensor is often fresh
/// from the system, and faulting it in by small pages can take as long as the layer.
inline at::Tensor allocate(at::IntArrayRef sizes, at::ScalarType type, at::MemoryFormat format) {
  at::Tensor tensor = at::empty(sizes, type, format);
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = 2 << 20;
  void* start = tensor.mutable_data_ptr();
  if (std::size_t bytes = tensor.nbytes(); std::align(huge_page, huge_page, start, bytes) != nullptr)
    madvise(start, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return tensor;
}

/// These two take tensors that are dense in the layout.
template <class T, wp::Layout L>
wp::View<const T, L> reading(const at::Tensor& tensor, wp::Index rank) {
  return {static_cast<const T*>(tensor.const_data_ptr()), shape_of(tensor.sizes(), rank)};
}
template <class T, wp::Layout L>
wp::View<T, L> writing(const at::Tensor& tensor, wp::Index rank) {
  return {static_cast<T*>(tensor.mutable_data_ptr()), shape_of(tensor.sizes(), rank)};
}

/// PyTorch's intra-op threads. Unlike `at::parallel_for`, its C function needs no OpenMP in this build.
struct Threads {
  static int workers() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }
  static void run(int count, wp::Task task) {
    const auto share = [](std::int64_t begin, std::int64_t end, void* erased) {
      for (std::int64_t i = begin; i < end; ++i) (*static_cast<wp::Task*>(erased))(static_cast<int>(i));
    };
    TORCH_CHECK(torch_parallel_for(0, count, 1, share, &task) == 0, "PyTorch could not start its threads");
  }
};

inline constexpr Threads threads;

/// The calling thread's scratch, which only grows. A new one for each call would be paid for in page faults.
inline std::span<std::byte> workspace(std::size_t bytes) {
  thread_local wp::Tensor<std::byte, wp::nchw> memory;
  if (const auto size = static_cast<wp::Index>(bytes); size > memory.size())
    memory = wp::Tensor<std::byte, wp::nchw>({.spatial = size});
  return {memory.data(), bytes};
}

}  // namespace winopool_torch
