// Compiles Conv, TransposedConv and ConvTraining, which share their kernels, once for the examples, the
// benchmark and the tests.
#include "tools/common/gradients.hpp"
#include "tools/common/transposed.hpp"

template class winopool::Conv<float, winopool::nchw>;
template class winopool::Conv<float, winopool::nhwc>;
template class winopool::Conv<winopool::f16, winopool::nchw>;
template class winopool::Conv<winopool::f16, winopool::nhwc>;
template class winopool::Conv<winopool::bf16, winopool::nchw>;
template class winopool::Conv<winopool::bf16, winopool::nhwc>;

template class winopool::TransposedConv<float, winopool::nchw>;
template class winopool::TransposedConv<float, winopool::nhwc>;
template class winopool::TransposedConv<winopool::f16, winopool::nchw>;
template class winopool::TransposedConv<winopool::f16, winopool::nhwc>;
template class winopool::TransposedConv<winopool::bf16, winopool::nchw>;
template class winopool::TransposedConv<winopool::bf16, winopool::nhwc>;

template class winopool::ConvTraining<float, winopool::nchw>;
template class winopool::ConvTraining<float, winopool::nhwc>;
template class winopool::ConvTraining<winopool::f16, winopool::nchw>;
template class winopool::ConvTraining<winopool::f16, winopool::nhwc>;
template class winopool::ConvTraining<winopool::bf16, winopool::nchw>;
template class winopool::ConvTraining<winopool::bf16, winopool::nhwc>;
