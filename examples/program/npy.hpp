// NumPy's .npy format. It reads real numbers of any width, byte order and axis order, and writes f32 or f16.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace npy {

struct Array {
  std::vector<std::size_t> shape;
  std::vector<float> values;  ///< row-major
  bool is_f16 = false;        ///< in the file
};

namespace detail {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::string_view magic = "\x93NUMPY";

inline void require(bool condition, const std::string& reason) {
  if (!condition) throw std::runtime_error(reason);
}

/// The header, a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3, 8, 8), }.
class Header {
 public:
  explicit Header(std::string_view text) : rest_(text) {
    expect("{");
    bool has_order = false;
    bool has_shape = false;
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        require(!accept("["), "it holds records, not numbers");
        type = quoted();
      } else if (key == "fortran_order") {
        fortran_order = accept("True");
        has_order = fortran_order || accept("False");
      } else {
        require(key == "shape" && !std::exchange(has_shape, true), malformed);
        for (expect("("); !accept(")"); accept(",")) shape.push_back(number());
      }
      accept(",");
    }
    require(!type.empty() && has_order && has_shape, malformed);
  }

  std::string_view type;
  bool fortran_order = false;
  std::vector<std::size_t> shape;

 private:
  static constexpr const char* malformed = "its header is malformed";

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { require(accept(token), malformed); }

  std::string_view quoted() {
    const std::string_view quote = accept("'") ? "'" : "\"";
    if (quote == "\"") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    require(std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }), malformed);
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  std::size_t number() {
    std::size_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    require(error == std::errc() && value <= PTRDIFF_MAX, malformed);
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    accept("L");  // Python 2's long
    return value;
  }

  std::string_view rest_;
};

template <class T>
std::vector<float> decode(std::string_view data, const Header& header) {
  std::size_t bytes = std::ranges::count(header.shape, 0U) > 0 ? 0 : sizeof(T);
  for (const std::size_t extent : header.shape)
    require(!__builtin_mul_overflow(bytes, extent, &bytes), "its shape is too large");
  require(bytes <= data.size(), "it is cut short: its shape needs " + std::to_string(bytes) +
                                    " bytes of data, and it has " + std::to_string(data.size()));
  std::vector<float> values(bytes / sizeof(T));
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::array<char, sizeof(T)> item{};
    data.copy(item.data(), sizeof(T), i * sizeof(T));
    if (header.type.starts_with('>')) std::ranges::reverse(item);
    values[i] = static_cast<float>(std::bit_cast<T>(item));
  }
  return values;
}

/// The values in the file's order.
inline std::vector<float> decode(std::string_view data, const Header& header) {
  const std::string_view code = header.type.substr(header.type.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code == "f2") return decode<Eigen::half>(data, header);
  if (code == "f4") return decode<float>(data, header);
  if (code == "f8") return decode<double>(data, header);
  if (code == "i1") return decode<std::int8_t>(data, header);
  if (code == "i2") return decode<std::int16_t>(data, header);
  if (code == "i4") return decode<std::int32_t>(data, header);
  if (code == "i8") return decode<std::int64_t>(data, header);
  if (code == "u1" || code == "b1") return decode<std::uint8_t>(data, header);
  if (code == "u2") return decode<std::uint16_t>(data, header);
  if (code == "u4") return decode<std::uint32_t>(data, header);
  if (code == "u8") return decode<std::uint64_t>(data, header);
  throw std::runtime_error("its type '" + std::string(header.type) + "' is not a float, an integer or bool");
}

inline std::vector<float> to_row_major(const std::vector<float>& values,
                                       const std::vector<std::size_t>& shape) {
  std::vector<float> result(values.size());
  for (std::size_t from = 0; from < values.size(); ++from) {
    std::size_t to = 0;
    std::size_t rest = from;
    for (const std::size_t extent : shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    result[to] = values[from];
  }
  return result;
}

}  // namespace detail

/// Throws `std::runtime_error` with the reason, whatever is wrong with the bytes.
inline Array parse(std::span<const char> file) {
  std::string_view rest(file.data(), file.size());
  const auto take = [&](std::size_t count) {
    detail::require(count <= rest.size(), "it is cut short in its header");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  };
  detail::require(rest.starts_with(detail::magic), "it is not a .npy file");
  const char version = take(detail::magic.size() + 2)[detail::magic.size()];
  detail::require(version >= 1 && version <= 3, "its format version is not 1, 2 or 3");
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());

  const detail::Header header(take(length));
  detail::require(header.shape.size() <= 64, "it has more than NumPy's 64 axes");
  Array array{header.shape, detail::decode(rest, header), header.type.ends_with("f2")};
  if (header.fortran_order) array.values = detail::to_row_major(array.values, array.shape);
  return array;
}

/// The bytes of a file that holds row-major `data` of a NumPy type, such as "<i8".
inline std::string serialise(std::string_view type, std::span<const std::size_t> shape,
                             std::span<const std::byte> data) {
  std::string header = "{'descr': '" + std::string(type) + "', 'fortran_order': False, 'shape': (";
  for (const std::size_t extent : shape) header += std::to_string(extent) + ", ";
  header += "), }";
  constexpr std::size_t prefix = detail::magic.size() + 4;
  header.append(63 - (prefix + header.size()) % 64, ' ') += '\n';  // the data starts on a multiple of 64

  std::string file(detail::magic);
  file += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  file.append(header).append(reinterpret_cast<const char*>(data.data()), data.size());
  return file;
}

inline std::string serialise(const Array& array) {
  if (!array.is_f16) return serialise("<f4", array.shape, std::as_bytes(std::span(array.values)));
  const std::vector<Eigen::half> halves(array.values.begin(), array.values.end());
  return serialise("<f2", array.shape, std::as_bytes(std::span(halves)));
}

}  // namespace npy
