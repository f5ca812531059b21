// A layer as a list of dense sub-problems. Each is a kernel of stride 1 that reads a lattice of input pixels
// and adds to a lattice of outputs. Every axis is cut on its own, in two ways:
//
//   phases   A dilation of d makes d lattices of outputs, which have nothing in common.
//   pieces   The taps t, t + s, ... of a kernel of stride s are dense on every s-th pixel, so a stride makes
//   s
//            pieces. A long kernel is cut up further, and depth has a piece for each tap. All pieces add into
//            the same outputs.
#pragma once

#include "winopool/window.hpp"

namespace winopool::detail {

/// The positions first, first + step, ... along one axis.
struct Steps {
  Index first = 0;
  Index count = 1;
  Index step = 1;

  constexpr Index operator[](Index i) const { return first + i * step; }
  [[nodiscard]] constexpr Steps slice(Range range) const {
    return {(*this)[range.begin], range.size(), step};
  }
  constexpr bool operator==(const Steps&) const = default;
};

/// Outputs, by image, z, y and x.
using Box = Array<Steps, 4>;

/// Some taps of a kernel, a stride apart.
struct Piece {
  Index first_tap;  ///< negative if the piece starts before the kernel
  Index skipped;    ///< leading taps that count as zeros: another piece has them, or the kernel does not
};

/// A kernel cut into pieces of `taps` taps. Those that skip some come last.
struct Pieces {
  Index taps = 1;
  Index kernel = 1;
  Index stride = 1;

  [[nodiscard]] constexpr Index lattices() const { return std::min(stride, kernel); }
  /// The taps on one lattice of pixels. The first has the most.
  [[nodiscard]] constexpr Index length(Index lattice = 0) const { return ceil_div(kernel - lattice, stride); }
  [[nodiscard]] constexpr Index pieces() const {
    return taps == 1 ? kernel : lattices() * ceil_div(length(), taps);
  }
  [[nodiscard]] constexpr Index whole_pieces() const {
    const Index longer = (kernel - 1) % stride + 1;
    return longer * (length() / taps) + (lattices() - longer) * ((length() - 1) / taps);
  }
  /// A lattice's last piece backs into the one before, so that it reads no pixel past the kernel's window.
  [[nodiscard]] constexpr Piece piece(Index i) const {
    if (taps == 1) return {i, 0};
    const Index lattice = i % lattices();
    const Index wanted = i / lattices() * taps;
    const Index first = std::min(wanted, length(lattice) - taps);
    return {lattice + first * stride, wanted - first};
  }
  constexpr bool operator==(const Pieces&) const = default;
};

/// The lattices of an axis's outputs.
struct Phases {
  Axis axis;
  Index step;  ///< between the outputs of a phase
  Index phases;

  explicit Phases(const Axis& window)
      : axis(window), step(window.kernel > 1 ? window.dilation : 1), phases(std::min(step, window.output)) {}

  [[nodiscard]] Index longest() const { return ceil_div(axis.output, step); }
  /// Up to `count` outputs of a phase, from its `first`.
  [[nodiscard]] Steps outputs(Index phase, Index first, Index count) const {
    const Index start = phase + first * step;
    return {start, inside(start, step, count, axis.output).end, step};
  }
  /// The first `count` pixels that a piece reads for some outputs.
  [[nodiscard]] Steps inputs(const Steps& for_outputs, const Piece& piece, Index count) const {
    return {axis.start(for_outputs.first) + piece.first_tap * axis.dilation, count, step * axis.stride};
  }
};

}  // namespace winopool::detail
