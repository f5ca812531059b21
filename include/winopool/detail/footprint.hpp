// Checks on the memory behind a call's arguments: that each view is sound, and that outputs overlap nothing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>

#include "winopool/view.hpp"

namespace winopool::detail {

/// The bytes that an argument touches: `start` plus any sum of i * stride with i from `low` to `high`.
class Footprint {
 public:
  template <class T, Layout L>
  Footprint(const View<T, L>& view)
      : Footprint(view.data(), view.shape().size() > 0 && view ? sizeof(T) : 0) {
    constexpr Index bytes = sizeof(T);
    if (empty_) return;
    add_axis(view.shape().batch, view.strides().batch, bytes);
    add_axis(view.shape().channels, view.strides().channel, bytes);
    for (Index axis = 0; axis < view.shape().rank(); ++axis)
      add_axis(view.shape().spatial[axis], view.strides().spatial[axis], bytes);
  }
  Footprint(std::span<const std::byte> bytes) : Footprint(bytes.data(), bytes.size()) {}
  Footprint(std::span<std::byte> bytes) : Footprint(bytes.data(), bytes.size()) {}

  /// False if each stride clears everything inside it, so that no two elements can share a byte.
  [[nodiscard]] bool may_overlap_itself() const {
    Index inner = 0;
    for (Index i = count_ - 1; i >= 0; --i) {
      if (terms_[i].stride <= inner && terms_[i].high > 0) return true;
      inner += terms_[i].stride * terms_[i].high;
    }
    return false;
  }

  /// Exact, so interleaved slices of one buffer do not overlap. The problem is subset sum, so for
  /// huge views that interleave with unrelated strides the search gives up, and there is no answer.
  [[nodiscard]] std::optional<bool> overlaps(const Footprint& other) const {
    if (empty_ || other.empty_) return false;
    if (start_ + reach_ < other.start_ || other.start_ + other.reach_ < start_) return false;
    Footprint difference = *this;
    for (Index i = 0; i < other.count_; ++i)
      difference.merge({other.terms_[i].stride, -other.terms_[i].high, 0});
    if (difference.skips(other.start_ - start_)) return false;
    Index tries = most_tries;
    const bool found = difference.can_sum_to(other.start_ - start_, 0, tries);
    return tries < 0 ? std::nullopt : std::optional(found);
  }

 private:
  static constexpr Index most_tries = Index{1} << 22;  ///< some tens of milliseconds

  struct Term {
    Index stride;
    Index low;
    Index high;
  };

  Footprint(const void* start, std::size_t bytes)
      : start_(reinterpret_cast<std::intptr_t>(start)), empty_(bytes == 0) {
    add_axis(static_cast<Index>(bytes), 1, 1);
  }

  void add_axis(Index extent, Index stride, Index unit) {
    if (extent < 2) return;
    insert({stride * unit, 0, extent - 1});
    reach_ += stride * unit * (extent - 1);
  }

  /// Keeps the largest stride first.
  void insert(const Term& term) {
    Index i = count_++;
    for (; i > 0 && terms_[i - 1].stride < term.stride; --i) terms_[i] = terms_[i - 1];
    terms_[i] = term;
  }

  void merge(const Term& term) {
    Term* const same = std::find_if(terms_.begin(), terms_.begin() + count_,
                                    [&](const Term& t) { return t.stride == term.stride; });
    if (same == terms_.begin() + count_) return insert(term);
    same->low += term.low;
  }

  /// The least and the most that the terms from `first` on can add up to.
  [[nodiscard]] std::pair<Index, Index> bounds(Index first) const {
    Index least = 0;
    Index most = 0;
    for (Index i = first; i < count_; ++i) {
      least += terms_[i].stride * terms_[i].low;
      most += terms_[i].stride * terms_[i].high;
    }
    return {least, most};
  }

  /// Whether the larger strides have a common factor, and the smaller terms reach `target` from no multiple
  /// of it.
  [[nodiscard]] bool skips(Index target) const {
    Index factor = 0;
    for (Index i = 0; i < count_ && terms_[i].stride > 0; ++i) {
      factor = std::gcd(factor, terms_[i].stride);
      const auto [least, most] = bounds(i + 1);
      if (((target - least) % factor + factor) % factor > most - least) return true;
    }
    return false;
  }

  /// Tries only the multiples of a term that leave a remainder within the reach of the smaller terms.
  [[nodiscard, gnu::noinline]] bool can_sum_to(Index target, Index first, Index& tries) const {
    if (first == count_ || terms_[first].stride == 0) return target == 0;
    const auto [least, most] = bounds(first + 1);
    const auto [stride, low, high] = terms_[first];
    for (Index i = std::max(low, (target - most) / stride);
         i <= high && target - i * stride >= least && --tries >= 0; ++i)
      if (target - i * stride <= most && can_sum_to(target - i * stride, first + 1, tries)) return true;
    return false;
  }

  Array<Term, 2 * (max_rank + 3)> terms_{};  // room for two views: their axes, and the bytes of an element
  Index count_ = 0;
  Index start_;
  Index reach_ = 0;
  bool empty_;
};

inline Refusal check_strides(std::string_view name, const Shape& shape, const Strides& strides,
                             Layout layout) {
  const Index rank = shape.rank();
  if (strides.spatial.size() != rank)
    return concat(name, " has ", rank, " spatial axes but ", strides.spatial.size(), " spatial strides");
  const Index innermost = layout == nhwc ? strides.channel : strides.spatial[rank - 1];
  if (innermost != 1)
    return concat(name, " has an innermost stride of ", innermost, ", but ", layout, " needs 1");
  const Index least = std::min(
      {strides.batch, strides.channel, *std::min_element(strides.spatial.begin(), strides.spatial.end())});
  if (least < 0) return concat(name, " has a stride of ", least, ", but strides must be 0 or more");
  Index reach = capped_product(std::max<Index>(shape.batch - 1, 0), strides.batch) +
                capped_product(shape.channels - 1, strides.channel);
  for (Index axis = 0; axis < rank; ++axis)
    reach += capped_product(shape.spatial[axis] - 1, strides.spatial[axis]);
  if (reach > max_elements)
    return concat(name, " has strides that are too large: they may span 2^48 elements");
  return {};
}

/// A view that a call reads.
template <class T, Layout L>
Refusal check_view(std::string_view name, const View<T, L>& view) {
  if (auto refusal = check_shape(name, view.shape())) return refusal;
  if (view.data() == nullptr && view.shape().batch > 0) return concat(name, " is a null pointer");
  return check_strides(name, view.shape(), view.strides(), L);
}

template <class T, Layout L>
Refusal check_view(std::string_view name, const View<T, L>& view, const Shape& expected) {
  if (view.shape() != expected)
    return concat(name, " has shape ", view.shape(), ", but must have ", expected);
  return check_view(name, view);
}

/// A view that a call writes.
template <class T, Layout L>
Refusal check_output(std::string_view name, const View<T, L>& view, const Shape& expected) {
  if (auto refusal = check_view(name, view, expected)) return refusal;
  if (Footprint(view).may_overlap_itself())
    return concat(name, " has strides that make its elements overlap");
  return {};
}

/// An argument's memory, with its name for messages. Views must have passed `check_view`.
struct Argument {
  std::string_view name;
  Footprint footprint;
};

/// No written argument may overlap another argument.
inline Refusal check_disjoint(std::initializer_list<Argument> written, std::initializer_list<Argument> read) {
  for (const Argument* one = written.begin(); one != written.end(); ++one)
    for (const auto others : {std::span(one + 1, written.end()), std::span(read.begin(), read.end())})
      for (const Argument& other : others) {
        const std::optional<bool> overlaps = one->footprint.overlaps(other.footprint);
        if (!overlaps)
          return concat(one->name, " interleaves with ", other.name,
                        " too intricately to rule out an overlap");
        if (*overlaps) return concat(one->name, " overlaps ", other.name);
      }
  return {};
}

}  // namespace winopool::detail
