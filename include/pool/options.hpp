// What a pooling computes. Nothing here depends on the device that computes it.
#pragma once

#include <string_view>

#include "winopool/window.hpp"

namespace winopool {

/// There is no plain average, because frameworks disagree on whether padding counts.
enum class PoolKind { max, avg_include_pad, avg_exclude_pad, l2 };

constexpr std::string_view to_string(PoolKind kind) {
  switch (kind) {
    case PoolKind::max: return "max";
    case PoolKind::avg_include_pad: return "avg-include-pad";
    case PoolKind::avg_exclude_pad: return "avg-exclude-pad";
    case PoolKind::l2: return "l2";
  }
  return {};
}

namespace detail {

/// A field that an initialiser cannot leave out.
template <class T>
struct Required {
  Required() = delete;
  constexpr Required(T given) : value(given) {}
  constexpr operator T() const { return value; }

  T value;
};

}  // namespace detail

/// Give either `kernel`, with any of the four fields after it, or `adaptive`.
struct PoolOptions {
  detail::Required<PoolKind> kind;
  Extents kernel = {};
  Extents stride = {};  ///< the kernel, if left out
  Padding padding = {};
  Extents dilation = 1;
  bool ceil_mode = false;
  Extents adaptive = {};  ///< the output's extents; 1 is global pooling
};

}  // namespace winopool
