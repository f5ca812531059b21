// From an image file to the network's input, as timm prepares it for its a1_in1k ResNets.
#pragma once

#include <string_view>
#include <vector>

namespace resnet {

inline constexpr int crop_size = 224;

/// Decodes a photo, turns it upright, resizes it, crops its centre and normalises it, into red, green and
/// blue planes of `crop_size` squared. Throws `std::runtime_error` with the reason.
std::vector<float> prepare_photo(std::string_view file);

}  // namespace resnet
