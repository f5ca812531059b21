// A thread's floating-point mode: its rounding, and whether it flushes subnormals. This goes straight to the
// control register, because <cfenv> has no flushing short of a whole environment, which is slow on x86.
#pragma once

#include <cstdint>

#include "winopool/simd/platform.hpp"

namespace winopool::detail {

// The memory clobbers keep a task's loads and stores, and so its arithmetic, between the changes of mode.
#ifdef __aarch64__
using FloatMode = std::uint64_t;

inline FloatMode float_mode() {
  FloatMode mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(FloatMode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
using FloatMode = std::uint32_t;

/// MXCSR also records which exceptions have happened, and that is no part of the mode.
inline constexpr FloatMode exception_flags = 0x3f;

inline std::uint32_t read_mxcsr() {
  std::uint32_t bits = 0;
  asm volatile("stmxcsr %0" : "=m"(bits));
  return bits;
}
inline FloatMode float_mode() { return read_mxcsr() & ~exception_flags; }
inline void set_float_mode(FloatMode mode) {
  const std::uint32_t bits = mode | (read_mxcsr() & exception_flags);
  asm volatile("ldmxcsr %0" : : "m"(bits) : "memory");
}
#endif

/// Holds this thread in a mode for a scope. A write can drain the pipeline, so it makes none in vain.
class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode wanted) : differs_(wanted != own_) {
    if (differs_) set_float_mode(wanted);
  }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope() {
    if (differs_) set_float_mode(own_);
  }

 private:
  FloatMode own_ = float_mode();
  bool differs_;
};

}  // namespace winopool::detail
