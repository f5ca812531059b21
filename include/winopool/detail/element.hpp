// The element types that tensors and weights may have.
#pragma once

#include "winopool/simd/intrinsics.hpp"

#include <Eigen/Core>
#include <concepts>
#include <string_view>

#if !EIGEN_VERSION_AT_LEAST(3, 4, 0)
#error "winopool needs Eigen 3.4 or newer"
#endif

namespace winopool {

using f16 = Eigen::half;
using bf16 = Eigen::bfloat16;

/// For assertions, which would print a page of notes about a concept.
template <class T>
inline constexpr bool is_element = std::same_as<T, float> || std::same_as<T, f16> || std::same_as<T, bf16>;

template <class T>
concept Element = is_element<T>;

template <Element T>
inline constexpr std::string_view element_name = std::same_as<T, float> ? "f32"
                                                 : std::same_as<T, f16> ? "f16"
                                                                        : "bf16";

}  // namespace winopool
