// What each instruction set's library exports. Only plain types cross this boundary.
#pragma once

/// Convolves a square NHWC image with 3x3 OIHW weights, keeping its size and channels, and prints the plan.
extern "C" [[gnu::visibility("default")]] void run_layer(const float* input, const float* weights,
                                                         float* output, int side, int channels);
