// Telling a user what a file is, when it is not what a program takes.
#pragma once

#include <string>
#include <string_view>

namespace tools {

/// Enough of a file's start to recognise it.
inline constexpr std::size_t file_head_bytes = 512;

/// Empty for a format that is not known.
inline std::string_view file_kind(std::string_view head) {
  using namespace std::string_view_literals;
  head = head.substr(0, file_head_bytes);
  const auto has = [&](std::string_view text) { return head.find(text) != std::string_view::npos; };
  // First, because it starts with a length, which may look like any other signature.
  if (head.size() > 8 && head.substr(4, 5) == "\0\0\0\0{"sv) return "a safetensors file";
  if (head.starts_with("PK\3\4")) {  // the first member's name follows
    if (has("data.pkl") || has("/.format_version")) return "a PyTorch .pt archive";
    return has(".npy") ? "a NumPy .npz archive" : "a zip archive";
  }
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5)
    return "a pickle, such as an older PyTorch .pt file";
  if (head.starts_with("\x93NUMPY")) return "a .npy file";
  if (head.starts_with("\x89HDF")) return "an HDF5 file";
  if (head.starts_with("MATLAB")) return "a MATLAB .mat file";
  if (head.starts_with("GGUF")) return "a GGUF file";
  if (head.starts_with("\x1f\x8b")) return "a gzip file";
  if (head.starts_with("\x89PNG")) return "a PNG image";
  if (head.starts_with("\xff\xd8\xff")) return "a JPEG image";
  return {};
}

/// The reason to refuse a file that starts with `head`, where `wanted` is such as "a .npy file".
inline std::string wrong_kind(std::string_view wanted, std::string_view head) {
  const std::string_view kind = file_kind(head);
  return std::string("it is not ").append(wanted).append(kind.empty() ? "" : ", but ").append(kind);
}

}  // namespace tools
