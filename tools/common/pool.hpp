// Pool for programs that link to the one compiled copy of it, in pool.cpp.
#pragma once

#include "pool/pool.hpp"

extern template class winopool::Pool<float, winopool::nchw>;
extern template class winopool::Pool<float, winopool::nhwc>;
extern template class winopool::Pool<winopool::f16, winopool::nchw>;
extern template class winopool::Pool<winopool::f16, winopool::nhwc>;
extern template class winopool::Pool<winopool::bf16, winopool::nchw>;
extern template class winopool::Pool<winopool::bf16, winopool::nhwc>;
