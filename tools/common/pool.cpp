// Compiles Pool once for the examples, the benchmark and the tests.
#include "tools/common/pool.hpp"

template class winopool::Pool<float, winopool::nchw>;
template class winopool::Pool<float, winopool::nhwc>;
template class winopool::Pool<winopool::f16, winopool::nchw>;
template class winopool::Pool<winopool::f16, winopool::nhwc>;
template class winopool::Pool<winopool::bf16, winopool::nchw>;
template class winopool::Pool<winopool::bf16, winopool::nhwc>;
