#include "examples/resnet/photo.hpp"

#include <libexif/exif-data.h>
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <memory>
#include <stdexcept>
#include <string>

#include "tools/common/file_kind.hpp"

namespace resnet {
namespace {

// From the model's config.json.
constexpr double crop_fraction = 0.95;
constexpr std::array mean{0.485F, 0.456F, 0.406F};
constexpr std::array deviation{0.229F, 0.224F, 0.225F};

constexpr std::string_view jpeg_signature = "\xFF\xD8";
constexpr std::string_view png_signature = "\x89PNG";

using Pixel = std::array<unsigned char, 3>;

struct Photo {
  int width = 0;
  int height = 0;
  std::vector<Pixel> pixels;
};

const unsigned char* bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

/// Grey is repeated into the three colours, and alpha is dropped.
Photo decode(std::string_view file) {
  // stb reads more formats, but does not notice when they are cut short.
  if (!file.starts_with(jpeg_signature) && !file.starts_with(png_signature))
    throw std::runtime_error(tools::wrong_kind("a JPEG, PNG or .npy file", file));
  if (file.size() > INT_MAX) throw std::runtime_error("it is larger than 2 GiB");
  int width = 0;
  int height = 0;
  const std::unique_ptr<void, void (*)(void*)> decoded(
      stbi_load_from_memory(bytes(file), int(file.size()), &width, &height, nullptr, STBI_rgb),
      stbi_image_free);
  if (!decoded || width < 1 || height < 1)
    throw std::runtime_error("it is damaged, cut short, or of a kind that stb cannot decode");
  const auto* pixels = static_cast<const Pixel*>(decoded.get());
  return {width, height, {pixels, pixels + std::ptrdiff_t{width} * height}};
}

/// EXIF's orientation, in which 1 is upright.
int orientation(std::string_view file) {
  // libexif finds a JPEG's data itself. A PNG's needs the signature that it would have in a JPEG.
  const std::size_t chunk = file.starts_with(png_signature) ? file.find("eXIf") : file.npos;
  const std::string source =
      chunk == file.npos ? std::string(file) : std::string("Exif\0\0", 6).append(file.substr(chunk + 4));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(bytes(source), unsigned(source.size())), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

Photo turn_upright(Photo stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool transpose = orientation >= 5;
  const bool flip_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool flip_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Photo upright = stored;
  if (transpose) std::swap(upright.width, upright.height);
  auto pixel = stored.pixels.begin();
  for (int row = 0; row < stored.height; ++row) {
    for (int column = 0; column < stored.width; ++column) {
      const int x = flip_x ? stored.width - 1 - column : column;
      const int y = flip_y ? stored.height - 1 - row : row;
      upright.pixels[std::size_t(transpose ? x * upright.width + y : y * upright.width + x)] = *pixel++;
    }
  }
  return upright;
}

/// Resizes so that the crop is `crop_fraction` of the shorter side, computing only the pixels in the crop.
/// Catmull-Rom is Pillow's bicubic filter, and the sizes round as torchvision's do.
std::vector<Pixel> resize_and_crop(const Photo& photo) {
  const auto resized = [&](int side) {
    return std::floor(std::floor(crop_size / crop_fraction) * side / std::min(photo.width, photo.height));
  };
  const auto scale = [&](int side) { return float(resized(side) / side); };
  const auto margin = [&](int side) { return float(std::nearbyint((resized(side) - crop_size) / 2)); };
  std::vector<Pixel> crop(crop_size * crop_size);
  if (stbir_resize_subpixel(photo.pixels.data(), photo.width, photo.height, 0, crop.data(), crop_size,
                            crop_size, 0, STBIR_TYPE_UINT8, STBI_rgb, STBIR_ALPHA_CHANNEL_NONE, 0,
                            STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, STBIR_FILTER_CATMULLROM,
                            STBIR_FILTER_CATMULLROM, STBIR_COLORSPACE_LINEAR, nullptr, scale(photo.width),
                            scale(photo.height), margin(photo.width), margin(photo.height)) == 0)
    throw std::bad_alloc();
  return crop;
}

}  // namespace

std::vector<float> prepare_photo(std::string_view file) {
  const std::vector<Pixel> crop = resize_and_crop(turn_upright(decode(file), orientation(file)));
  std::vector<float> planes;
  for (std::size_t colour = 0; colour < mean.size(); ++colour)
    for (const Pixel& pixel : crop)
      planes.push_back((float(pixel[colour]) / 255 - mean[colour]) / deviation[colour]);
  return planes;
}

}  // namespace resnet
