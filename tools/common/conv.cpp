// Compiles Conv once for the examples, the benchmark and the tests.
#include "tools/common/conv.hpp"

template class winopool::Conv<float, winopool::nchw>;
template class winopool::Conv<float, winopool::nhwc>;
template class winopool::Conv<winopool::f16, winopool::nchw>;
template class winopool::Conv<winopool::f16, winopool::nhwc>;
template class winopool::Conv<winopool::bf16, winopool::nchw>;
template class winopool::Conv<winopool::bf16, winopool::nhwc>;
