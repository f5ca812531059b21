// A layer as a list of dense sub-problems. Each is a kernel of stride 1 that reads a lattice of input pixels
// and adds to a lattice of outputs. Every axis is cut on its own, in two ways:
//
//   phases   A dilation of d makes d lattices of outputs, which have nothing in common.
//   pieces   A long kernel is cut up, and the pieces add into the same outputs. Depth has a piece for each
//   tap.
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

/// Some consecutive taps of a kernel.
struct Piece {
  Index first_tap;
  Index skipped;  ///< leading taps that count as zeros, because the piece before has them
};

/// A kernel cut into pieces of `taps` taps.
struct Pieces {
  Index taps = 1;
  Index kernel = 1;

  [[nodiscard]] constexpr Index pieces() const { return ceil_div(kernel, taps); }
  /// The last piece backs into the one before, so that it reads no pixel outside the kernel's window.
  [[nodiscard]] constexpr Piece piece(Index i) const {
    const Index first = std::min(i * taps, kernel - taps);
    return {first, i * taps - first};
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
    return {axis.start(for_outputs.first) + piece.first_tap * axis.dilation, count, step};
  }
};

}  // namespace winopool::detail
