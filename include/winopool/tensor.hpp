// A dense tensor that owns its elements.
#pragma once

#include <algorithm>
#include <utility>

#include "winopool/detail/memory.hpp"
#include "winopool/view.hpp"

namespace winopool {

template <class T, Layout L>
class Tensor {
 public:
  Tensor() = default;
  /// Leaves the elements uninitialised.
  explicit Tensor(const Shape& shape) : shape_(shape) {
    detail::require(detail::check_shape("tensor", shape));
    storage_ = detail::Buffer(size() * Index{sizeof(T)});
  }
  Tensor(const Shape& shape, T value) : Tensor(shape) { std::fill(begin(), end(), value); }

  Tensor(const Tensor& other) : storage_(other.size() * Index{sizeof(T)}), shape_(other.shape_) {
    std::copy(other.begin(), other.end(), begin());
  }
  Tensor(Tensor&& other) noexcept
      : storage_(std::move(other.storage_)), shape_(std::exchange(other.shape_, none)) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(storage_, other.storage_);
    std::swap(shape_, other.shape_);
    return *this;
  }
  ~Tensor() = default;

  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Index size() const { return shape_.size(); }

  T* data() { return reinterpret_cast<T*>(storage_.data()); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  [[nodiscard]] const T* data() const { return reinterpret_cast<const T*>(storage_.data()); }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] const T* end() const { return data() + size(); }

  View<T, L> view() { return {data(), shape_}; }
  [[nodiscard]] View<const T, L> view() const { return {data(), shape_}; }
  operator View<T, L>() & { return view(); }
  operator View<const T, L>() const { return view(); }

  /// One element, indexed as (image, channel, position...) in either layout.
  template <std::integral... I>
  T& operator()(Index image, Index channel, I... position) {
    return view()(image, channel, position...);
  }
  template <std::integral... I>
  const T& operator()(Index image, Index channel, I... position) const {
    return view()(image, channel, position...);
  }

 private:
  static constexpr Shape none{0, 1, Extents()};

  detail::Buffer storage_;
  Shape shape_ = none;
};

}  // namespace winopool
