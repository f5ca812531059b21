// Views, tensors, window geometry and the overlap check.
#include <set>
#include <span>

#include "tests/support/catch.hpp"
#include "tests/support/data.hpp"
#include "winopool/detail/footprint.hpp"
#include "winopool/window.hpp"

using test::Index;

TEST_CASE("a shape means the same in both layouts", "[core]") {
  std::vector<float> data(120);
  const wp::Shape shape{.batch = 2, .channels = 3, .spatial = {std::size_t{4}, 5}};
  CHECK(&wp::View<float, wp::nchw>(std::span(data), shape)(1, 2, 3, 1) == &data[60 + 40 + 15 + 1]);
  CHECK(&wp::View<float, wp::nhwc>(data, shape)(1, 2, 3, 1) == &data[60 + 45 + 3 + 2]);
  CHECK(test::mentions(
      test::error_from([&] { return wp::View<float, wp::nhwc>(std::span(data).subspan(1), shape); }), "119"));
}

TEST_CASE("sub-views share their parent's memory, and must lie within it", "[core]") {
  wp::Tensor<float, wp::nhwc> tensor({2, 6, {4, 5}}, 0);
  const auto part = tensor.view().channels(2, 3).crop({1, 2}, {3, 2});
  CHECK(part.shape() == wp::Shape{2, 3, {3, 2}});
  CHECK(&part(1, 1, 2, 1) == &tensor(1, 3, 3, 3));
  CHECK(test::mentions(test::error_from([&] { return part.channels(2, 2); }), "channels"));
  CHECK(test::mentions(test::error_from([&] { return part.crop({1, 0}, {3, 1}); }), "crop"));
  CHECK(test::mentions(
      test::error_from([] { return wp::Tensor<float, wp::nchw>({1, Index{1} << 40, Index{1} << 40}); }),
      "too large"));
}

TEST_CASE("same padding puts the odd cell where ONNX does", "[core]") {
  const auto axis = [](const wp::Padding& padding) {
    return wp::detail::Window{4, 2, padding, 1}.over(7)[2];
  };
  CHECK(axis(wp::same_upper).output == 4);
  CHECK(std::pair(axis(wp::same_upper).before, axis(wp::same_upper).after) == std::pair<Index, Index>(1, 2));
  CHECK(std::pair(axis(wp::same_lower).before, axis(wp::same_lower).after) == std::pair<Index, Index>(2, 1));
  CHECK(axis(wp::Sides{.after = 3}).output == 4);
}

TEST_CASE("the overlap check agrees with listing every element", "[core]") {
  test::Random random(1);
  std::vector<float> memory(2000);
  const auto any_view = [&] {
    const wp::Shape shape{
        random.between(1, 2), random.between(1, 3), {random.between(1, 3), random.between(1, 3)}};
    return wp::View<float, wp::nhwc>(
        memory.data() + random.between(0, 40), shape,
        {random.pick({0, 50, 120}), 1, {random.pick({20, 24}), random.pick({3, 6})}});
  };
  const auto elements = [](const wp::View<float, wp::nhwc>& view) {
    const auto [batch, channels, spatial] = view.shape();
    std::set<const float*> all;
    for (Index i = 0; i < 54; ++i)
      all.insert(&view(i % 2 % batch, i / 2 % 3 % channels, i / 6 % 3 % spatial[0], i / 18 % spatial[1]));
    return all;
  };
  for (int i = 0; i < 500; ++i) {
    const auto a = any_view();
    const auto b = any_view();
    auto both = elements(a);
    both.merge(elements(b));
    CHECK(wp::detail::Footprint(a).overlaps(b) == (both.size() < elements(a).size() + elements(b).size()));
  }
}
