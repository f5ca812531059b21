// The OpenCL C source of pooling, which plan.hpp specialises. It has two kernels:
//
//   strips  small windows: a work-item makes a few rows of outputs, and reduces each input row once
//   teams   long, global and adaptive windows: work-items share a window, and merge in a tree
//
// In both, neighbouring work-items read neighbouring memory.
#pragma once

#include <string_view>

#include "winopool/simd/platform.hpp"

namespace winopool::detail::gpu {

inline constexpr std::string_view shared_source = R"(
typedef struct { long base, magic, shift; } Radix;
typedef struct { long input, output, before, after, x_stride, y_stride, team_bits; Radix items; } WorkAxis;
typedef struct { long offset, batch_stride, channel_stride; } Origin;
typedef struct { WorkAxis axes[3]; Radix channels; Origin x, y; long items; } Work;

#define INLINE static inline __attribute__((always_inline))
#define PICK(a, depth, height, width) ((Index)((a) == 0 ? (depth) : (a) == 1 ? (height) : (width)))
#define ABSENT(a) ((a) < 3 - RANK)
#define EMPTY ((Lanes)(IS_MAX ? -INFINITY : 0.0f))
// A maximum may take the nearest element in place of padding, if that element is in the window too.
#define KEEPS_NEAREST(a) (ABSENT(a) || (IS_MAX && DILATION(a) == 1))
#define SHARES_ROWS (DILATION(1) == 1 && STRIDE(1) < KERNEL(1))
#if UNROLLED
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif
#if BF16
typedef ushort Element;
#elif F16
typedef half Element;
#else
typedef float Element;
#endif

// OpenCL C has no templates, so each variant of the source below gets names of its own.
#define Lanes VECTOR(float)
#define Place OWN(Place)
#define Reach OWN(Reach)
#define load OWN(load)
#define store OWN(store)
#define merge OWN(merge)
#define digit OWN(digit)
#define locate OWN(locate)
#define taps_below OWN(taps_below)
#define reach OWN(reach)
#define mean OWN(mean)
#define finish OWN(finish)
#define fold_row OWN(fold_row)
)";

inline constexpr std::string_view variant_source = R"(
typedef struct { long x, y; Index at[3]; } Place;  // where a channel starts, and an item's position in it
typedef struct { Index first, count, padded; } Reach;

// Widens, and squares for L2.
INLINE Lanes load(global const Element* from) {
#if BF16
  const Lanes value = VECTOR(as_float)(VECTOR(convert_uint)(*(global const VECTOR(ushort)*)from) << 16);
#elif F16 && LANES == 1
  const Lanes value = vload_half(0, from);
#elif F16
  const Lanes value = VECTOR(vloada_half)(0, from);
#else
  const Lanes value = *(global const Lanes*)from;
#endif
  return IS_L2 ? value * value : value;
}

INLINE void store(global Element* to, Lanes value) {
#if BF16
  const VECTOR(uint) bits = VECTOR(as_uint)(value);
  const VECTOR(uint) rounded = isnan(value) ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u);
  *(global VECTOR(ushort)*)to = VECTOR(convert_ushort)((IS_MAX ? bits : rounded) >> 16);
#elif F16 && LANES == 1
  vstore_half(value, 0, to);
#elif F16
  VECTOR(vstorea_half)(value, 0, to);
#else
  *(global Lanes*)to = value;
#endif
}

INLINE Lanes merge(Lanes a, Lanes b) { return IS_MAX ? (b > a || isnan(b) ? b : a) : a + b; }

// Takes the last digit off a number.
INLINE Index digit(Index* number, Radix radix) {
  const Index n = *number;
  *number = sizeof(Index) == 4 ? (Index)((mul_hi((uint)n, (uint)radix.magic) + (uint)n) >> (uint)radix.shift)
                               : n / (Index)radix.base;
  return n - *number * (Index)radix.base;
}

// Items are numbered in the output's memory order.
INLINE Place locate(const Work* job, Index item) {
  Place place;
  Index channel = CHANNELS_LAST ? digit(&item, job->channels) * LANES : 0;
  place.at[2] = digit(&item, job->axes[2].items);
  place.at[1] = ABSENT(1) ? 0 : digit(&item, job->axes[1].items);
  place.at[0] = ABSENT(0) ? 0 : digit(&item, job->axes[0].items);
  if (!CHANNELS_LAST) channel = digit(&item, job->channels);
  place.x = job->x.offset + item * job->x.batch_stride + channel * job->x.channel_stride;
  place.y = job->y.offset + item * job->y.batch_stride + channel * job->y.channel_stride;
  return place;
}

INLINE Index taps_below(int a, Index distance) {
  return min(KERNEL(a), (max(distance, (Index)0) + DILATION(a) - 1) / DILATION(a));
}

// As PoolAxis::reach.
INLINE Reach reach(const Work* job, int a, Index o) {
  const Index input = job->axes[a].input, output = job->axes[a].output;
  if (ABSENT(a)) return (Reach){0, 1, 1};
  if (ADAPTIVE && output == 1) return (Reach){0, input, input};
  if (ADAPTIVE) {
    const Index whole = input / output, part = input % output;
    const Index first = o * whole + o * part / output;
    const Index count = (o + 1) * whole + ((o + 1) * part + output - 1) / output - first;
    return (Reach){first, count, count};
  }
  const Index start = o * STRIDE(a) - (Index)job->axes[a].before, skipped = taps_below(a, -start);
  return (Reach){start + skipped * DILATION(a), taps_below(a, input - start) - skipped,
                 taps_below(a, input + (Index)job->axes[a].after - start)};
}

// A device's division may be 2.5 ulp out. The remainder is exact, so one step with it rounds correctly.
INLINE Lanes mean(Lanes sum, float taps) {
  const Lanes reciprocal = 1.0f / taps, rough = sum * reciprocal;
  return isfinite(rough) ? fma(-fma(rough, (Lanes)taps, -sum), reciprocal, rough) : rough;
}

// Finishes and stores the output at depth d, height h and width w of one channel.
INLINE void finish(const Work* job, global Element* y, Index d, Index h, Index w, Lanes value) {
  const Reach deep = reach(job, 0, d), high = reach(job, 1, h), wide = reach(job, 2, w);
  const float taps = COUNTS_PADDING ? (float)deep.padded * high.padded * wide.padded
                                    : (float)deep.count * high.count * wide.count;
  y += d * (Index)job->axes[0].y_stride + h * (Index)job->axes[1].y_stride + w * (Index)job->axes[2].y_stride;
  if (IS_MAX && (deep.count == 0 || high.count == 0 || wide.count == 0)) value = EMPTY;
  store(y, IS_MAX ? value : IS_L2 ? sqrt(value) : mean(value, max(taps, 1.0f)));
}

#if ROWS > 0
// A window's taps at height h. Those in the padding load the nearest element, so nothing branches and all
// loads are in flight together.
INLINE Lanes fold_row(const Work* job, global const Element* x, Index front, Index h, Index left) {
  const Index row = ABSENT(1) ? 0 : clamp(h, (Index)0, (Index)job->axes[1].input - 1);
  Lanes result = EMPTY;
  UNROLL for (int i = 0; i < KERNEL(0); ++i) {
    const Index d = front + i * DILATION(0);
    const Index plane = ABSENT(0) ? 0 : clamp(d, (Index)0, (Index)job->axes[0].input - 1);
    const Index line = plane * (Index)job->axes[0].x_stride + row * (Index)job->axes[1].x_stride;
    UNROLL for (int k = 0; k < KERNEL(2); ++k) {
      const Index w = left + k * DILATION(2), column = clamp(w, (Index)0, (Index)job->axes[2].input - 1);
      const Lanes value = load(x + (line + column * (CHANNELS_LAST ? (Index)job->axes[2].x_stride : 1)));
      const Lanes tap = (KEEPS_NEAREST(0) || plane == d) && (KEEPS_NEAREST(2) || column == w) ? value : EMPTY;
      result = UNROLLED && i + k == 0 ? tap : merge(result, tap);
    }
  }
  return KEEPS_NEAREST(1) || row == h ? result : EMPTY;
}

kernel void OWN(strips)(global const Element* restrict x, global Element* restrict y, const Work job) {
  if (get_global_id(0) >= job.items) return;
  const Place place = locate(&job, get_global_id(0));
  const Index front = place.at[0] * STRIDE(0) - (Index)job.axes[0].before;
  const Index top = place.at[1] * ROWS * STRIDE(1) - (Index)job.axes[1].before;
  const Index left = place.at[2] * STRIDE(2) - (Index)job.axes[2].before;

  // Output r takes KERNEL(1) of the rows that the strip reads, starting at number r * step.
  const int step = SHARES_ROWS ? STRIDE(1) : KERNEL(1);
  Lanes results[ROWS];
  _Pragma("unroll") for (int r = 0; r < ROWS; ++r) results[r] = EMPTY;
  UNROLL for (int j = 0; j < (ROWS - 1) * step + KERNEL(1); ++j) {
    const Index h = top + (SHARES_ROWS ? j : j / step * STRIDE(1) + j % step * DILATION(1));
    const Lanes row = fold_row(&job, x + place.x, front, h, left);
    _Pragma("unroll") for (int r = 0; r < ROWS; ++r)
      if (j >= r * step && j < r * step + KERNEL(1))
        results[r] = j == r * step ? row : merge(results[r], row);
  }
  _Pragma("unroll") for (int r = 0; r < ROWS; ++r)
    if (place.at[1] * ROWS + r < (Index)job.axes[1].output)
      finish(&job, y + place.y, place.at[0], place.at[1] * ROWS + r, place.at[2], results[r]);
}
#endif

kernel void OWN(teams)(global const Element* restrict x, global Element* restrict y, const Work job) {
  local Lanes partial[MAX_GROUP];
  // A team is a box of powers of two. Its members are neighbours in NCHW, and its channels are in NHWC.
  const int d_bits = job.axes[0].team_bits, h_bits = job.axes[1].team_bits, w_bits = job.axes[2].team_bits;
  const int bits = d_bits + h_bits + w_bits, id = get_local_id(0), teams = (int)get_local_size(0) >> bits;
  const int member = CHANNELS_LAST ? id >> popcount(teams - 1) : id & ((1 << bits) - 1);
  const Index item = (Index)get_group_id(0) * teams + (CHANNELS_LAST ? id & (teams - 1) : id >> bits);
  const Place place = locate(&job, min(item, (Index)job.items - 1));
  const Reach deep = reach(&job, 0, place.at[0]);
  const Reach high = reach(&job, 1, place.at[1]);
  const Reach wide = reach(&job, 2, place.at[2]);

  Lanes result = EMPTY, excess = 0;
  for (Index i = member >> (h_bits + w_bits); i < deep.count; i += 1 << d_bits)
    for (Index j = member >> w_bits & ((1 << h_bits) - 1); j < high.count; j += 1 << h_bits) {
      const Index line = (deep.first + i * DILATION(0)) * (Index)job.axes[0].x_stride +
                         (high.first + j * DILATION(1)) * (Index)job.axes[1].x_stride;
      _Pragma("unroll 4") for (Index k = member & ((1 << w_bits) - 1); k < wide.count; k += 1 << w_bits) {
        // Kahan's summation, without the correction once it would turn an infinity into NaN.
        const Index column = (wide.first + k * DILATION(2)) * (Index)job.axes[2].x_stride;
        const Lanes term = load(x + place.x + (line + column)) - excess, before = result;
        result = merge(result, term);
        const Lanes error = (result - before) - term;
        if (!IS_MAX) excess = isfinite(error) ? error : (Lanes)0;
      }
    }

  partial[id] = result;
  for (int distance = 1 << bits >> 1; distance > 0; distance >>= 1) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member < distance)
      partial[id] = merge(partial[id], partial[id + distance * (CHANNELS_LAST ? teams : 1)]);
  }
  if (member == 0 && item < (Index)job.items)
    finish(&job, y + place.y, place.at[0], place.at[1], place.at[2], partial[id]);
}

#undef Index
#undef LANES
#undef VECTOR
#undef OWN
)";

}  // namespace winopool::detail::gpu
