// Views over pointers, spans and Eigen's tensors must address the elements that their owners do.
#include <cstdio>
#include <span>
#include <unsupported/Eigen/CXX11/Tensor>
#include <utility>
#include <vector>
#include <winopool/view.hpp>

namespace wp = winopool;

namespace {

const wp::Shape shape{.batch = 2, .channels = 3, .spatial = {4, 5}};
int failures = 0;

/// `element(n, c, y, x)` is the owner's own way to address an element.
template <class T, wp::Layout L, class Element>
void expect(const char* name, wp::View<T, L> view, const Element& element) {
  bool same = view.shape() == shape;
  for (int i = 0; same && i < shape.size(); ++i)
    same = &view(i / 60, i / 20 % 3, i / 5 % 4, i % 5) == &element(i / 60, i / 20 % 3, i / 5 % 4, i % 5);
  if (same) return;
  std::printf("wrong view of %s\n", name);
  ++failures;
}

void plain_memory() {
  std::vector<float> memory(120);
  const auto planar = [&](int n, int c, int y, int x) -> auto& {
    return memory.data()[((n * 3 + c) * 4 + y) * 5 + x];
  };
  expect("a pointer", wp::View<float, wp::nchw>(memory.data(), shape), planar);
  expect("a span", wp::View<float, wp::nchw>(std::span(memory), shape), planar);
  expect("a constant span", wp::View<const float, wp::nchw>(std::span<const float>(memory), shape), planar);
}

void row_major() {
  using Tensor = Eigen::Tensor<float, 4, Eigen::RowMajor>;
  Tensor planes(2, 3, 4, 5);
  expect("row-major NCHW", wp::View<float, wp::nchw>(planes),
         [&](int n, int c, int y, int x) -> auto& { return planes(n, c, y, x); });

  Tensor pixels(2, 4, 5, 3);
  const auto pixel = [&](int n, int c, int y, int x) -> auto& { return pixels(n, y, x, c); };
  expect("row-major NHWC", wp::View<float, wp::nhwc>(pixels), pixel);
  expect("a constant tensor", wp::View<const float, wp::nhwc>(std::as_const(pixels)), pixel);
  expect("a map", wp::View<float, wp::nhwc>(Eigen::TensorMap<Tensor>(pixels.data(), 2, 4, 5, 3)), pixel);
  const Eigen::TensorMap<const Tensor> constant(pixels.data(), 2, 4, 5, 3);
  expect("a constant map", wp::View<const float, wp::nhwc>(constant), pixel);
}

void column_major() {
  Eigen::Tensor<Eigen::half, 4> planes(5, 4, 3, 2);
  expect("column-major NCHW", wp::View<Eigen::half, wp::nchw>(planes),
         [&](int n, int c, int y, int x) -> auto& { return planes(x, y, c, n); });

  Eigen::TensorFixedSize<float, Eigen::Sizes<3, 5, 4, 2>> pixels;
  expect("column-major NHWC of fixed size", wp::View<float, wp::nhwc>(pixels),
         [&](int n, int c, int y, int x) -> auto& { return pixels(c, x, y, n); });
}

}  // namespace

int main() {
  plain_memory();
  row_major();
  column_major();
  return failures;
}
