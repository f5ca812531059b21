// Instantiates every operator for every element type and layout, so that the compiler sees all of the code.
#include <pool/pool.hpp>
#include <wino/conv.hpp>
#include <wino/gradients.hpp>
#include <wino/stages.hpp>
#include <wino/transposed.hpp>
#include <winopool/convert.hpp>

namespace wp = winopool;

#define INSTANTIATE(T, L)                  \
  template class wp::Conv<T, L>;           \
  template class wp::ConvStages<T, L>;     \
  template class wp::TransposedConv<T, L>; \
  template class wp::ConvTraining<T, L>;   \
  template class wp::Pool<T, L>;           \
  void convert(wp::View<const T, L> from, wp::View<wp::bf16, wp::nhwc> to) { wp::convert(from, to); }

INSTANTIATE(float, wp::nchw)
INSTANTIATE(float, wp::nhwc)
INSTANTIATE(wp::f16, wp::nchw)
INSTANTIATE(wp::f16, wp::nhwc)
INSTANTIATE(wp::bf16, wp::nchw)
INSTANTIATE(wp::bf16, wp::nhwc)
