// TransposedConv for programs that link to the one compiled copy of it, in conv.cpp.
#pragma once

#include "tools/common/conv.hpp"
#include "wino/transposed.hpp"

extern template class winopool::TransposedConv<float, winopool::nchw>;
extern template class winopool::TransposedConv<float, winopool::nhwc>;
extern template class winopool::TransposedConv<winopool::f16, winopool::nchw>;
extern template class winopool::TransposedConv<winopool::f16, winopool::nhwc>;
extern template class winopool::TransposedConv<winopool::bf16, winopool::nchw>;
extern template class winopool::TransposedConv<winopool::bf16, winopool::nhwc>;
