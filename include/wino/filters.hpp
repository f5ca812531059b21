// The caller's weights and bias, as an operator reads them once while it is built.
#pragma once

#include <algorithm>
#include <iterator>
#include <optional>
#include <span>
#include <variant>

#include "winopool/detail/element.hpp"
#include "winopool/shape.hpp"

namespace winopool {

/// A borrowed array of f32, f16 or bf16. The length of a container is checked; that of a pointer cannot be.
class Values {
 public:
  Values() = default;
  Values(std::nullptr_t) {}
  template <Element T>
  Values(const T* data) : data_(data) {}
  template <class Container>
    requires Element<typename Container::value_type>
  Values(const Container& values)
      : data_(static_cast<const typename Container::value_type*>(std::data(values))),
        size_(std::ssize(values)) {}

  [[nodiscard]] bool empty() const {
    return size_ == 0 || visit([](const auto* data) { return data == nullptr; });
  }
  [[nodiscard]] std::optional<Index> size() const { return size_; }

  /// Calls `function` with a pointer of the real element type.
  template <class Function>
  std::invoke_result_t<Function, const float*> visit(const Function& function) const {
    return std::visit(function, data_);
  }

  /// The memory of the first `count` values, if there are any.
  [[nodiscard]] std::span<const std::byte> bytes(Index count) const {
    return visit([&](const auto* data) {
      return std::as_bytes(std::span(data, empty() ? 0 : detail::to_size(count)));
    });
  }

 private:
  std::variant<const float*, const f16*, const bf16*> data_;
  std::optional<Index> size_;
};

/// The order of the weights' axes: Outputs, Inputs, and the kernel's (at any rank).
enum class FilterOrder { oihw, ohwi, hwio };

struct FilterShape {
  Index outputs = 0;
  Index inputs = 0;     ///< the channels of one group, as in PyTorch's weight shape
  Extents kernel = {};  ///< one extent per spatial axis: this sets the rank
  FilterOrder order = FilterOrder::oihw;

  [[nodiscard]] constexpr Index size() const { return Shape{outputs, inputs, kernel}.size(); }
  constexpr bool operator==(const FilterShape&) const = default;
};

inline std::string to_string(const FilterShape& shape) {
  return detail::concat("(", shape.outputs, " outputs, ", shape.inputs, " inputs, kernel ", shape.kernel,
                        ")");
}

/// Dense weights of any element type, whatever that of the tensors.
struct AnyFilters {
  Values values;
  FilterShape shape;
};

template <class T>
struct Filters : AnyFilters {
  static_assert(is_element<T>, "weights must be float, wp::f16 or wp::bf16");

  Filters(const T* data, const FilterShape& filter_shape) : AnyFilters{data, filter_shape} {}
  template <class Container>
    requires std::same_as<typename Container::value_type, T>
  Filters(const Container& data, const FilterShape& filter_shape) : AnyFilters{data, filter_shape} {}
};

template <class Container>
Filters(const Container&, const FilterShape&) -> Filters<typename Container::value_type>;

}  // namespace winopool
