// Pools one tile whose channels lie side by side. A plane of NCHW is such a tile, with one channel.
#pragma once

#include "pool/plan.hpp"
#include "pool/sliding.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// A range of positions on each axis.
using Region = Array<Range, max_rank>;

/// Pixels in a tensor or in scratch, addressed by their positions in the tensor.
template <class T>
struct Patch {
  T* data;
  Volume step;
  Volume origin = {};  ///< the position of `data`

  [[nodiscard]] T* at(Index z, Index y, Index x) const {
    return data + ((z - origin[0]) * step[0] + (y - origin[1]) * step[1] + (x - origin[2]) * step[2]);
  }
};

inline float scale_of(PoolKind kind, const Reach& reach) {
  return 1 / static_cast<float>(divisor(kind, reach));
}

/// Consecutive outputs whose windows are alike.
struct Stretch {
  Index count;
  Index first;  ///< the position of the first tap
  Edge taps;
  float scale;
};

/// The stretch that starts at `outputs.begin`, on an axis with this step in memory.
[[gnu::noinline]] inline Stretch stretch(const Plan& plan, Index axis, Range outputs, Index step) {
  const PoolAxis& along = plan.axes[axis];
  const Reach reach = along.reach(outputs.begin);
  return {
      along.interior.contains(outputs.begin) ? std::min(outputs.end, along.interior.end) - outputs.begin : 1,
      reach.first,
      {reach.count, reach.count > 1 ? along.dilation * step : step},
      scale_of(plan.kind, reach)};
}

/// The loop over a stretch's outputs.
inline Loop loop_over(const Stretch& part, const PoolAxis& axis, Index from_step, Index to_step) {
  return {part.count, part.count > 1 ? axis.stride * from_step : 0, to_step};
}

/// Gives the group the windows of `outputs`.
[[gnu::noinline]] inline void enrol(Group& group, const Plan& plan, Index axis, Range outputs, float scale) {
  const Index origin = plan.axes[axis].reach(outputs.begin).first;
  group.outputs.count = outputs.size();
  for (Index i = 0; i < outputs.size(); ++i) {
    const Reach reach = plan.axes[axis].reach(outputs.begin + i);
    group.members[i] = {(reach.first - origin) * group.outputs.from,
                        (reach.first + reach.count - origin) * group.outputs.from,
                        scale * scale_of(plan.kind, reach)};
  }
}

/// Reduces along one axis, and over `layers` too. The job points at the first output and its first tap, and
/// `step` gives that axis's steps. Height takes the job's loop over rows, and width its loop over pixels.
template <class R, class In, class Out>
[[gnu::noinline]] void sweep(const Plan& plan, Index axis, Range outputs, Job<In, Out> job, Loop step,
                             Edge layers) {
  const PoolAxis& along = plan.axes[axis];
  const Job<In, Out> start = job;
  const Index origin = along.covered(outputs).begin;
  job.join_pixels();
  const bool grouped = job.stride == 1 && job.run >= lanes && step.from > 0 && layers.count <= max_taps;
  const Index size = grouped ? group_size(along) : 1;
  for (Index o = outputs.begin; o < outputs.end;) {
    const Stretch part = stretch(plan, axis, {o, outputs.end}, step.from);
    job.from = start.from + (part.first - origin) * step.from;
    job.to = start.to + (o - outputs.begin) * step.to;
    if (size > 1) {
      Group group;
      group.outputs = step;
      group.layers = {layers.count, layers.step};
      enrol(group, plan, axis, {o, std::min(o + size, outputs.end)}, start.finish.scale);
      fold_group<R>(job, group);
      o += size;
    } else {
      (axis == 1 ? job.rows : job.pixels) = loop_over(part, along, step.from, step.to);
      job.finish.scale = start.finish.scale * part.scale;
      fold<R>(job, {{Edge{}, layers, part.taps}});
      o += part.count;
    }
  }
}

inline void fill(float* to, Index count, float value) {
  for_each_vector(count, [&](Index at, Index some) { store_vec(to + at, Vec(value), some); });
}

/// One worker's passes. It remembers what its band is padded for, since most tiles are alike.
class Passes {
 public:
  Passes(const Plan& plan, const Buffers& buffers) : plan_(plan), buffers_(buffers) {}

  /// `planes` repeats the tile over several channels of NCHW, for the methods that need no band.
  template <class R, Lanes where, class In, class Out>
  void pool(const Patch<const In>& x, const Patch<Out>& y, const Region& tile, Index channels,
            Loop planes = {}) {
    for (Index z = tile[0].begin; z < tile[0].end; ++z) {
      const Stretch depth = stretch(plan_, 0, {z, z + 1}, x.step[0]);
      Job<In, Out> job{.from = x.at(depth.first, x.origin[1], x.origin[2]),
                       .to = y.at(z, tile[1].begin, tile[2].begin),
                       .rows = {tile[1].size(), x.step[1], y.step[1]},
                       .pixels = {tile[2].size(), x.step[2], y.step[2]},
                       .run = channels,
                       .finish = {.scale = depth.scale, .root = plan_.kind == PoolKind::l2},
                       .planes = planes,
                       .prefetch = prefetch_.lines > 0 ? &prefetch_ : nullptr};
      if (plan_.method == Method::direct) {
        direct<R, where>(job, x.origin, depth.taps, tile);
      } else if (plan_.method == Method::rolling) {
        if constexpr (R::common) rolling<R>(job, x.origin, depth.taps, tile);
      } else {
        fill_band<R>(x, depth, tile, channels);
        reduce_band<typename R::Rest, Out>({.from = buffers_.band,
                                            .to = job.to,
                                            .rows = {tile[1].size(), plan_.pitch, y.step[1]},
                                            .pixels = job.pixels,
                                            .run = channels,
                                            .finish = {.root = job.finish.root},
                                            .prefetch = job.prefetch},
                                           tile[2]);
      }
    }
  }

  void prefetch(const Prefetch& what) { prefetch_ = what; }

 private:
  /// Calls `body(part, taps)` for each stretch of a tile along height (1) or width (2). The job covers the
  /// whole tile, and its input points at position `origin`.
  template <class In, class Out, class Body>
  void split(const Job<In, Out>& job, Index axis, Range outputs, Index origin, const Body& body) const {
    const Loop loop = axis == 1 ? job.rows : job.pixels;
    for (Index o = outputs.begin; o < outputs.end;) {
      const Stretch alike = stretch(plan_, axis, {o, outputs.end}, loop.from);
      Job<In, Out> part = job;
      part.from += (alike.first - origin) * loop.from;
      part.to += (o - outputs.begin) * loop.to;
      (axis == 1 ? part.rows : part.pixels) = loop_over(alike, plan_.axes[axis], loop.from, loop.to);
      part.finish.scale *= alike.scale;
      body(part, alike.taps);
      o += alike.count;
    }
  }

  template <class R, Lanes where, class In, class Out>
  void direct(const Job<In, Out>& job, const Volume& origin, Edge depth, const Region& tile) const {
    split(job, 1, tile[1], origin[1], [&](const Job<In, Out>& rows, Edge height) {
      split(rows, 2, tile[2], origin[2],
            [&](const Job<In, Out>& part, Edge width) { fold<R, where>(part, {{depth, height, width}}); });
    });
  }

  template <class R, class In, class Out>
  void rolling(Job<In, Out> job, const Volume& origin, Edge depth, const Region& tile) const {
    const Range rows = plan_.axes[1].covered(tile[1]);
    const Index top = plan_.axes[1].start(tile[1].begin);
    Descent descent;
    descent.present = {rows.begin - top, rows.end - top};
    write_scales(descent.scales.begin(), 1, tile[1], 1);
    job.from += (rows.begin - origin[1]) * job.rows.from;
    job.prefetch = nullptr;
    split(job, 2, tile[2], origin[2], [&](Job<In, Out>& part, Edge width) {
      if (part.pixels.from == part.run) part.join_pixels();
      fold_rolling<R>(part, TapList(Box{{Edge{}, depth, width}}), descent);
    });
  }

  /// Writes each output's scale along an axis, `copies` times over.
  [[gnu::noinline]] void write_scales(float* to, Index axis, Range outputs, Index copies) const {
    for (Index o = outputs.begin; o < outputs.end;) {
      const Stretch alike = stretch(plan_, axis, {o, outputs.end}, 0);
      fill(to + (o - outputs.begin) * copies, alike.count * copies, alike.scale);
      o += alike.count;
    }
  }

  /// Reduces depth and height, for every column that the tile reads.
  template <class R, class In>
  void fill_band(const Patch<const In>& x, const Stretch& depth, const Region& tile, Index channels) {
    const Range columns = plan_.axes[2].covered(tile[2]);
    Index margin = 0;
    if (plan_.method == Method::rows) margin = pad_band(tile[2], channels, R::empty);
    if (columns.size() == 0) return;
    sweep<R, In, float>(plan_, 1, tile[1],
                        {.from = x.at(depth.first, plan_.axes[1].covered(tile[1]).begin, columns.begin),
                         .to = buffers_.band + margin,
                         .pixels = {columns.size(), x.step[2], channels},
                         .run = channels,
                         .finish = {.scale = depth.scale}},
                        {.from = x.step[1], .to = plan_.pitch}, depth.taps);
  }

  /// Writes the padding into the band, and each output's scale beside it. Returns the size of the left
  /// margin.
  [[gnu::noinline]] Index pad_band(Range outputs, Index channels, float empty) {
    const PoolAxis& width = plan_.axes[2];
    const Range spanned = width.spanned(outputs);
    const Index left = std::clamp<Index>(-spanned.begin, 0, spanned.size()) * channels;
    const Index right = left + width.covered(outputs).size() * channels;
    if (padded_for_ == Array<Index, 2>{outputs.begin, channels}) return left;
    padded_for_ = {outputs.begin, channels};
    for (Index row = 0; row < plan_.tile[1]; ++row) {
      fill(buffers_.band + row * plan_.pitch, left, empty);
      fill(buffers_.band + row * plan_.pitch + right, plan_.pitch - right, empty);
    }
    if (plan_.kind == PoolKind::max) return left;
    write_scales(buffers_.scales, 2, outputs, channels);
    fill(buffers_.scales + outputs.size() * channels, lanes, 1);
    return left;
  }

  /// Reduces width, from the band to the output.
  template <class R, class Out>
  [[gnu::noinline]] void reduce_band(Job<float, Out> job, Range outputs) const {
    const Index channels = job.run;
    const Index stride = plan_.axes[2].stride;
    // Pixels narrower than a vector are stored as whole ones into scratch, each overwriting the last's
    // excess.
    Job<float, float> staged{
        job.from, buffers_.staging, {job.rows.count, job.rows.from, plan_.staging_pitch()}};
    staged.run = lanes;
    if (plan_.method == Method::pixels) {
      const Loop step{.from = channels, .to = std::exchange(job.pixels, {}).to};
      if (channels >= lanes) return sweep<R>(plan_, 2, outputs, job, step, {});
      sweep<R>(plan_, 2, outputs, staged, {.from = channels, .to = channels}, {});
      job.pixels = {outputs.size(), channels, step.to};
    } else {
      const TapList taps = build_pyramid<R>(job.rows.count, plan_.axes[2].spanned(outputs).size(), channels);
      job.finish.scales = buffers_.scales;
      job.pixels.from = stride * channels;
      Job<float, Out> joined = job;
      joined.join_pixels();
      if (can_halve(joined.stride, joined.run)) return fold_halving<R, false>(joined, taps);
      if (joined.stride == 1 && joined.run >= lanes) return fold_dense<R>(joined, taps);
      staged.pixels = {outputs.size(), stride * channels, channels};
      fold_dense<R>(staged, taps);
    }
    job.from = staged.to;
    job.rows.from = staged.rows.to;
    job.pixels.from = channels;
    job.join_pixels();
    static constexpr Index itself[] = {0};
    fold_taps<R>(job, itself);
  }

  /// Level n + 1 merges `radix` taps of level n, so a window is a few taps of each level: the digits of its
  /// width. Returns those taps.
  template <class R>
  [[nodiscard]] TapList build_pyramid(Index rows, Index columns, Index channels) const {
    const Index level_size = plan_.tile[1] * plan_.pitch;
    const Loop row_loop{rows, plan_.pitch, plan_.pitch};
    Edge edge{plan_.axes[2].kernel, plan_.axes[2].dilation * channels};
    Index run = columns * channels;
    TapList taps;
    for (Index level = 0; level < plan_.levels; ++level) {
      float* const below = buffers_.band + level * level_size;
      for (Index i = edge.count / radix * radix; i < edge.count; ++i)
        taps.push_back(level * level_size + i * edge.step);
      run -= (radix - 1) * edge.step;
      fold<R, Lanes::outputs, float, float>({below, below + level_size, row_loop, {}, run},
                                            {{Edge{}, Edge{}, {radix, edge.step}}});
      edge = {edge.count / radix, edge.step * radix};
    }
    for (Index i = 0; i < edge.count; ++i) taps.push_back(plan_.levels * level_size + i * edge.step);
    return taps;
  }

  const Plan& plan_;
  Buffers buffers_;
  Prefetch prefetch_;
  Array<Index, 2> padded_for_ = {};  ///< a tile's first column, and its channels
};

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
