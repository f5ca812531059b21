// ConvTraining for programs that link to the one compiled copy of it, in conv.cpp.
#pragma once

#include "tools/common/conv.hpp"
#include "wino/gradients.hpp"

extern template class winopool::ConvTraining<float, winopool::nchw>;
extern template class winopool::ConvTraining<float, winopool::nhwc>;
extern template class winopool::ConvTraining<winopool::f16, winopool::nchw>;
extern template class winopool::ConvTraining<winopool::f16, winopool::nhwc>;
extern template class winopool::ConvTraining<winopool::bf16, winopool::nchw>;
extern template class winopool::ConvTraining<winopool::bf16, winopool::nhwc>;
