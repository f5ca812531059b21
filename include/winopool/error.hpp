// How bad arguments are reported: as a reason to return, or as an exception made from that reason.
#pragma once

#include <concepts>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "winopool/simd/platform.hpp"

namespace winopool {

/// Thrown for a bad argument, before any output is written.
class Error : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// What a `check` returns: why the arguments would be refused, or nothing if they are fine.
using Refusal = std::optional<std::string>;

namespace detail {

inline std::string to_string(std::string_view text) { return std::string(text); }
template <std::integral I>
std::string to_string(I number) {
  return std::to_string(number);
}

template <class Part>
[[gnu::cold, gnu::noinline]] void append(std::string& text, const Part& part) {
  text += to_string(part);
}

/// Joins text, numbers and anything with a `to_string` into one message. Parts come by value, so that
/// string literals of every length share one instantiation.
template <class... Parts>
[[gnu::cold, gnu::noinline]] std::string concat(
    Parts... parts) {  // NOLINT(performance-unnecessary-value-param)
  std::string text;
  (append(text, parts), ...);
  return text;
}

[[noreturn, gnu::cold, gnu::noinline]] inline void fail(const std::string& reason) {
#ifdef __cpp_exceptions
  throw Error(reason);
#else
  std::fprintf(stderr, "winopool: %s\n", reason.c_str());
  std::abort();
#endif
}

inline void require(const Refusal& refusal) {
  if (refusal) fail(*refusal);
}

}  // namespace detail
}  // namespace winopool
