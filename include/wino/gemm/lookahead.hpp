// A list of the pixels that a driver touches next, for the GEMM kernel to prefetch a few at a time. The
// kernel leaves the memory system idle, and the transforms would otherwise wait for every line.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "winopool/detail/memory.hpp"

namespace winopool::detail {

/// Addresses only: nothing is ever read through them.
class Lookahead {
 public:
  /// Each address stands for this many cache lines.
  static constexpr Index lines = 8;

  Lookahead() = default;
  /// With room for 4 MiB of pixels. More than that would not stay cached.
  explicit Lookahead(Arena& arena) : first_(arena.take<std::uintptr_t>(capacity)), end_(first_) {}

  /// Drops what does not fit.
  void add(const void* start, Index bytes) {
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    std::uintptr_t next = address & ~to_size(cache_line - 1);
    // A run that starts inside the last entry only extends it.
    if (end_ != first_ && next - end_[-1] < to_size(lines * cache_line)) next = end_[-1] + lines * cache_line;
    for (; next < address + to_size(bytes) && end_ - first_ < capacity; next += lines * cache_line)
      *end_++ = next;
  }

  /// One of `parts` even parts of the list.
  [[nodiscard]] std::span<const std::uintptr_t> part(Index parts, Index i) const {
    const Range range = share(end_ - first_, parts, i);
    return {first_ + range.begin, first_ + range.end};
  }

 private:
  static constexpr Index capacity = 8192;

  std::uintptr_t* first_ = nullptr;
  std::uintptr_t* end_ = nullptr;
};

}  // namespace winopool::detail
