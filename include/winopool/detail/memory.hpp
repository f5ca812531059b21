// Aligned storage, and the scratch space that a call hands to its workers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "winopool/detail/index.hpp"
#include "winopool/error.hpp"

namespace winopool::detail {

inline constexpr Index cache_line = 64;

inline std::byte* align_up(std::byte* address, Index alignment = cache_line) {
  return address + (-reinterpret_cast<std::uintptr_t>(address) & to_size(alignment - 1));
}

/// Lengthens a stride of floats by a cache line if it is a multiple of `lines` of them, since its steps would
/// then crowd into few cache sets.
constexpr Index spread(Index floats, Index lines = 4) {
  constexpr Index line = cache_line / Index{sizeof(float)};
  return floats % (lines * line) == 0 && floats > lines * line ? floats + line : floats;
}

/// Uninitialised bytes that start on a cache line.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index bytes) {
    // Huge pages make the first touch several times cheaper, and spare the TLB when weights stream.
    constexpr Index huge_page = Index{2} << 20;
    const Index alignment = bytes >= huge_page ? huge_page : cache_line;
    allocation_.reset(new std::byte[to_size(round_up(bytes, cache_line) + alignment)]);
    data_ = align_up(allocation_.get(), alignment);
#ifdef MADV_HUGEPAGE
    // Only the whole ones: a huge page is all resident once any of it is touched.
    if (alignment == huge_page) madvise(data_, to_size(bytes / huge_page * huge_page), MADV_HUGEPAGE);
#endif
  }

  [[nodiscard]] std::byte* data() const { return allocation_ ? data_ : nullptr; }

 private:
  std::unique_ptr<std::byte[]> allocation_;
  std::byte* data_ = nullptr;
};

/// Lays arrays out one after another, each on a cache line. Without memory it only adds up their size.
class Arena {
 public:
  explicit Arena(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* take(Index count) {
    const Index offset = used_;
    used_ += round_up(count * Index{sizeof(T)}, cache_line);
    return memory_ != nullptr ? reinterpret_cast<T*>(memory_ + offset) : nullptr;
  }
  [[nodiscard]] Index used() const { return used_; }

 private:
  std::byte* memory_;
  Index used_ = 0;
};

/// The caller's workspace or, if there is none, a new one.
class Workspace {
 public:
  Workspace(std::span<std::byte> given, std::size_t needed) : bytes_(given) {
    if (given.data() != nullptr || needed == 0) return;
    owned_ = Buffer(static_cast<Index>(needed));
    bytes_ = {owned_.data(), needed};
  }

  [[nodiscard]] std::span<std::byte> from(std::size_t offset) const { return bytes_.subspan(offset); }

 private:
  Buffer owned_;
  std::span<std::byte> bytes_;
};

/// One private area per worker, in the caller's workspace or, if there is none, in a new allocation.
class Scratch {
 public:
  /// The size of a workspace of any alignment that holds the areas. Over 2^48 means too large to have.
  static std::size_t bytes(Index per_worker, Index workers) {
    return per_worker == 0 ? 0
                           : to_size(capped_product(round_up(per_worker, cache_line), workers) + cache_line);
  }

  static Refusal check(std::span<const std::byte> workspace, std::size_t needed) {
    if (workspace.data() == nullptr || workspace.size() >= needed) return {};
    return concat("workspace has ", workspace.size(), " bytes, but this call needs ", needed);
  }

  Scratch(std::span<std::byte> workspace, Index per_worker, Index workers)
      : stride_(round_up(per_worker, cache_line)) {
    if (workspace.data() == nullptr && per_worker > 0) owned_ = Buffer(capped_product(stride_, workers));
    start_ = workspace.data() != nullptr && per_worker > 0 ? align_up(workspace.data()) : owned_.data();
  }

  std::byte* operator[](Index worker) const { return start_ + worker * stride_; }

 private:
  Buffer owned_;
  std::byte* start_;
  Index stride_;
};

}  // namespace winopool::detail
