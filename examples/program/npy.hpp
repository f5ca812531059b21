// NumPy's .npy format. It reads real numbers of any width, byte order and axis order, and writes f32 or f16.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <istream>
#include <limits>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/common/file_kind.hpp"
#include "winopool/detail/element.hpp"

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
    rest_ = {};  // the text need not outlive this
  }

  std::string type;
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

/// Values are converted this many at a time, so that no second copy of an array is held.
inline constexpr std::size_t chunk_size = 1 << 14;

/// A type that a file may hold.
struct Codec {
  std::size_t bytes;
  double largest;
  void (*decode)(const char* data, bool is_big_endian, std::span<double> values);
};

template <class T>
Codec codec_of() {
  return {sizeof(T), static_cast<double>(std::numeric_limits<T>::max()),
          [](const char* data, bool is_big_endian, std::span<double> values) {
            for (std::size_t i = 0; i < values.size(); ++i) {
              std::array<char, sizeof(T)> item{};
              std::memcpy(item.data(), data + i * sizeof(T), sizeof(T));
              if (is_big_endian) std::ranges::reverse(item);
              values[i] = static_cast<double>(std::bit_cast<T>(item));
            }
          }};
}

inline Codec codec_of(std::string_view type) {
  const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code == "f2") return codec_of<Eigen::half>();
  if (code == "f4") return codec_of<float>();
  if (code == "f8") return codec_of<double>();
  if (code == "i1") return codec_of<std::int8_t>();
  if (code == "i2") return codec_of<std::int16_t>();
  if (code == "i4") return codec_of<std::int32_t>();
  if (code == "i8") return codec_of<std::int64_t>();
  if (code == "u1" || code == "b1") return codec_of<std::uint8_t>();
  if (code == "u2") return codec_of<std::uint16_t>();
  if (code == "u4") return codec_of<std::uint32_t>();
  if (code == "u8") return codec_of<std::uint64_t>();
  throw std::runtime_error("its type '" + std::string(type) + "' is not a float, an integer or bool");
}

/// Rounds to T, and refuses a finite value that would become an infinity.
template <class T>
T narrow(double value) {
  const T result(static_cast<float>(value));
  if (!std::isinf(static_cast<float>(result)) || std::isinf(value)) return result;
  std::ostringstream reason;
  reason << "it holds " << value << ", which is beyond the range of "
         << (std::same_as<T, float>         ? "f32"
             : std::same_as<T, Eigen::half> ? "f16"
                                            : "bf16");
  throw std::runtime_error(reason.str());
}

/// The next `count` bytes, or as many as there are.
inline std::string take(std::istream& file, std::size_t count) {
  std::string bytes(count, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(count));
  bytes.resize(static_cast<std::size_t>(file.gcount()));
  return bytes;
}

inline Header read_header(std::istream& file) {
  constexpr std::uint32_t longest = 1 << 16;  // 64 axes need far less
  const auto field = [&](std::size_t count) {
    std::string bytes = take(file, count);
    require(bytes.size() == count, "it is cut short in its header");
    return bytes;
  };
  if (const std::string start = take(file, magic.size()); start != magic)
    throw std::runtime_error(tools::wrong_kind("a .npy file", start + take(file, tools::file_head_bytes)));
  const char version = field(2)[0];
  require(version >= 1 && version <= 3, "its format version is not 1, 2 or 3");
  const std::string length_bytes = field(version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string text = field(std::min(length, longest));
  require(length <= longest, "its header is too long");
  return Header(text);
}

}  // namespace detail

/// Reads the header at once, and the values on request. Whatever is wrong with the bytes, it throws
/// `std::runtime_error` with the reason. The faults of a pipe's values show only when they are read.
class Reader {
 public:
  explicit Reader(std::istream& file)
      : file_(&file),
        header_(detail::read_header(file)),
        codec_(detail::codec_of(header_.type)),
        start_(file.tellg()) {
    detail::require(shape().size() <= 64, "it has more than NumPy's 64 axes");
    bytes_ = std::ranges::count(shape(), 0U) > 0 ? 0 : codec_.bytes;
    for (const std::size_t extent : shape())
      detail::require(!__builtin_mul_overflow(bytes_, extent, &bytes_), "its shape is too large");
    if (is_pipe()) return;
    const auto present = static_cast<std::size_t>(file.seekg(0, std::ios::end).tellg() - start_);
    if (present < bytes_) refuse_short(present);
    file.seekg(start_);
  }

  [[nodiscard]] const std::vector<std::size_t>& shape() const { return header_.shape; }
  [[nodiscard]] std::size_t size() const { return bytes_ / codec_.bytes; }
  [[nodiscard]] bool is_f16() const { return header_.type.ends_with("f2"); }

  /// Refuses what `read` would, and keeps no value.
  template <class T>
  void check_range() {
    if (is_pipe() || codec_.largest <= static_cast<double>(std::numeric_limits<T>::max())) return;
    for_each_value([](std::size_t /*index*/, double value) { detail::narrow<T>(value); });
    file_->seekg(start_);
  }

  /// Fills `size()` values in row-major order. T is f32, f16 or bf16.
  template <class T>
  void read(std::span<T> to) {
    for_each_value([&](std::size_t index, double value) { to[row_major(index)] = detail::narrow<T>(value); });
  }

 private:
  [[nodiscard]] bool is_pipe() const { return start_ == std::streampos(-1); }

  [[noreturn]] void refuse_short(std::size_t present) const {
    throw std::runtime_error("it is cut short: its shape needs " + std::to_string(bytes_) +
                             " bytes of data, and it has " + std::to_string(present));
  }

  [[nodiscard]] std::size_t row_major(std::size_t index) const {
    if (!header_.fortran_order) return index;
    std::size_t result = 0;
    for (const std::size_t extent : shape()) {
      result = result * extent + index % extent;
      index /= extent;
    }
    return result;
  }

  template <class Function>
  void for_each_value(const Function& function) {
    std::vector<double> chunk;
    for (std::size_t first = 0; first < size(); first += chunk.size()) {
      chunk.resize(std::min(detail::chunk_size, size() - first));
      const std::string data = detail::take(*file_, chunk.size() * codec_.bytes);
      if (data.size() < chunk.size() * codec_.bytes) refuse_short(first * codec_.bytes + data.size());
      codec_.decode(data.data(), header_.type.starts_with('>'), chunk);
      for (std::size_t i = 0; i < chunk.size(); ++i) function(first + i, chunk[i]);
    }
  }

  std::istream* file_;
  detail::Header header_;
  detail::Codec codec_;
  std::streampos start_;
  std::size_t bytes_ = 0;
};

inline Array parse(std::span<const char> bytes) {
  std::istringstream file(std::string(bytes.begin(), bytes.end()));
  Reader reader(file);
  Array array{reader.shape(), std::vector<float>(reader.size()), reader.is_f16()};
  reader.read(std::span(array.values));
  return array;
}

/// Passes `sink` the successive pieces of a file of row-major f32, f16 or 64-bit integers. NumPy has no bf16,
/// so that becomes f32.
template <class T, class Sink>
void write(const Sink& sink, std::span<const std::size_t> shape, std::span<const T> values) {
  using Stored = std::conditional_t<std::same_as<T, Eigen::bfloat16>, float, T>;
  std::string header = std::string("{'descr': '<") + (std::integral<Stored> ? 'i' : 'f') +
                       std::to_string(sizeof(Stored)) + "', 'fortran_order': False, 'shape': (";
  for (const std::size_t extent : shape) header += std::to_string(extent) + ", ";
  header += "), }";
  constexpr std::size_t prefix = detail::magic.size() + 4;
  header.append(63 - (prefix + header.size()) % 64, ' ') += '\n';  // the data starts on a multiple of 64
  sink(detail::magic);
  sink(std::string{1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)});
  sink(header);

  for (std::size_t first = 0; first < values.size(); first += detail::chunk_size) {
    const auto part = values.subspan(first, std::min(detail::chunk_size, values.size() - first));
    const std::vector<Stored> chunk(part.begin(), part.end());
    sink(std::string_view(reinterpret_cast<const char*>(chunk.data()), chunk.size() * sizeof(Stored)));
  }
}

inline std::string serialise(const Array& array) {
  std::string file;
  const auto append = [&](std::string_view piece) { file += piece; };
  if (array.is_f16)
    write<Eigen::half>(append, array.shape,
                       std::vector<Eigen::half>(array.values.begin(), array.values.end()));
  else
    write<float>(append, array.shape, array.values);
  return file;
}

}  // namespace npy
