// A tensor whose shape is known, and whose values take no memory until everything has been checked.
#pragma once

#include <fstream>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "examples/program/npy.hpp"
#include "tools/common/format.hpp"
#include "tools/common/values.hpp"

namespace program {

using Numbers = std::vector<wp::Index>;

/// Axes in a layout's order, as a shape. `name` is for errors.
wp::Shape to_shape(const std::string& name, Numbers axes, std::string_view layout = "nchw");

class Source {
 public:
  /// A .npy file, with axes in the order of `layout`. Only its header is read.
  explicit Source(const std::string& path, std::string layout = "nchw");
  /// Seeded normal values. The axes are in NCHW order, whatever the layout.
  Source(std::string name, Numbers axes, unsigned seed, float deviation = 1)
      : name_(std::move(name)), axes_(std::move(axes)), seed_(seed), deviation_(deviation) {}

  [[nodiscard]] wp::Shape shape() const { return to_shape(name_, axes_, layout_); }
  [[nodiscard]] const Numbers& axes() const { return axes_; }
  [[nodiscard]] std::size_t size() const {
    return reader_ ? reader_->size() : static_cast<std::size_t>(shape().size());
  }
  [[nodiscard]] bool is_f16() const { return reader_ && reader_->is_f16(); }

  /// Calls `check(shape())`, which throws to refuse it. If the check would pass with a batch axis added, or
  /// in the other layout, the error says so.
  void check_shape(const std::function<void(const wp::Shape&)>& check) const;

  /// Refuses a value that T cannot hold, as loading would, but without the memory.
  template <class T>
  void check_range() {
    if (reader_) reading([&] { reader_->check_range<T>(); });
  }

  /// A source is loaded once, by either of these.
  template <class T, wp::Layout L>
  wp::Tensor<T, L> tensor() {
    wp::Tensor<T, L> result(shape());
    fill(std::span(result.begin(), result.end()));
    return result;
  }
  std::vector<float> values() {
    std::vector<float> result(size());
    fill(std::span(result));
    return result;
  }

 private:
  template <class T>
  void fill(std::span<T> to) {
    if (reader_)
      reading([&] { reader_->read(to); });
    else
      tools::fill_normal(to, seed_, deviation_);
  }

  /// Names the file in any error of `action`.
  void reading(const std::function<void()>& action) const;
  [[nodiscard]] std::string likely_mistake(const std::function<void(const wp::Shape&)>& check) const;

  std::string name_;
  Numbers axes_;
  std::string layout_ = "nchw";
  std::unique_ptr<std::ifstream> file_;
  std::unique_ptr<npy::Reader> reader_;  ///< null for random values
  unsigned seed_ = 0;
  float deviation_ = 1;
};

}  // namespace program
