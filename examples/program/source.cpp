#include "examples/program/source.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace program {

wp::Shape to_shape(const std::string& name, Numbers axes, std::string_view layout) {
  if (axes.size() < 3 || axes.size() > 5)
    throw std::invalid_argument(name + " has " + std::to_string(axes.size()) +
                                " axes, but needs 3 to 5: a batch, channels and the spatial ones");
  if (layout == "nhwc") std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  if (axes[0] < 0 || *std::min_element(axes.begin() + 1, axes.end()) < 1)
    throw std::invalid_argument(name + " has an empty or negative axis");
  const wp::Shape shape{axes[0], axes[1], Numbers(axes.begin() + 2, axes.end())};
  if (shape.size() > wp::max_elements) throw std::invalid_argument(name + " is too large");
  return shape;
}

Source::Source(const std::string& path, std::string layout) : name_(path), layout_(std::move(layout)) {
  reading([&] {
    file_ = std::make_unique<std::ifstream>(path, std::ios::binary);
    file_->peek();  // a folder opens, and fails only when it is read
    if (file_->fail()) throw std::system_error(errno, std::generic_category());
    reader_ = std::make_unique<npy::Reader>(*file_);
  });
  axes_.assign(reader_->shape().begin(), reader_->shape().end());
}

void Source::reading(const std::function<void()>& action) const try {
  action();
} catch (const std::runtime_error& error) {
  throw std::runtime_error("cannot read " + name_ + ": " + error.what());
}

void Source::check_shape(const std::function<void(const wp::Shape&)>& check) const try {
  check(shape());
} catch (const wp::Error& error) {
  throw wp::Error(error.what() + likely_mistake(check));
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(error.what() + likely_mistake(check));
}

std::string Source::likely_mistake(const std::function<void(const wp::Shape&)>& check) const {
  const auto passes = [&](const Numbers& axes, std::string_view layout) {
    try {
      check(to_shape(name_, axes, layout));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  };
  Numbers batched = axes_;
  batched.insert(batched.begin(), 1);
  const std::string other = layout_ == "nchw" ? "nhwc" : "nchw";
  const std::string lead = ". The likely cause: " + name_;
  const std::string no_batch = " lacks a batch axis, which comes first";
  const std::string misordered = reader_ ? " is in " + other + " order, while --layout is " + layout_
                                         : " has its channels last, but they come second in either --layout";
  if (passes(axes_, other)) return lead + misordered;
  if (passes(batched, layout_)) return lead + no_batch;
  if (passes(batched, other)) return lead + no_batch + ", and" + misordered;
  return {};
}

}  // namespace program
