// Conv for programs that link to the one compiled copy of it, in conv.cpp.
#pragma once

#include "wino/conv.hpp"

extern template class winopool::Conv<float, winopool::nchw>;
extern template class winopool::Conv<float, winopool::nhwc>;
extern template class winopool::Conv<winopool::f16, winopool::nchw>;
extern template class winopool::Conv<winopool::f16, winopool::nhwc>;
extern template class winopool::Conv<winopool::bf16, winopool::nchw>;
extern template class winopool::Conv<winopool::bf16, winopool::nhwc>;
