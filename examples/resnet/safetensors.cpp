#include "examples/resnet/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "tools/common/file_kind.hpp"
#include "winopool/detail/element.hpp"

namespace safetensors {
namespace {

static_assert(std::endian::native == std::endian::little);

using Json = nlohmann::json;

void require(bool condition, const std::string& reason) {
  if (!condition) throw std::runtime_error(reason);
}

std::vector<std::size_t> sizes(const std::string& name, const Json& entry, const std::string& key) {
  const auto list = entry.find(key);
  require(list != entry.end() && list->is_array() && std::ranges::all_of(*list, &Json::is_number_unsigned),
          "tensor " + name + " has no valid " + key);
  return list->get<std::vector<std::size_t>>();
}

Tensor locate(const std::string& name, const Json& entry, std::string_view data) {
  const auto type = entry.find("dtype");
  require(type != entry.end() && type->is_string(), "tensor " + name + " has no valid dtype");
  const std::vector<std::size_t> ends = sizes(name, entry, "data_offsets");
  require(ends.size() == 2 && ends[0] <= ends[1], "tensor " + name + " has no valid data_offsets");
  require(ends[1] <= data.size(), "it is cut short: tensor " + name + " ends at byte " +
                                      std::to_string(ends[1]) + " of " + std::to_string(data.size()));
  return {type->get<std::string>(), sizes(name, entry, "shape"), data.substr(ends[0], ends[1] - ends[0])};
}

void require_disjoint(const Tensors& tensors) {
  std::vector<const Tensors::value_type*> order;
  for (const auto& entry : tensors)
    if (!entry.second.data.empty()) order.push_back(&entry);
  std::ranges::sort(order, {}, [](const auto* entry) {
    return std::pair(entry->second.data.data(), std::string_view(entry->first));
  });
  for (std::size_t i = 1; i < order.size(); ++i) {
    const auto& [name, tensor] = *order[i - 1];
    require(tensor.data.data() + tensor.data.size() <= order[i]->second.data.data(),
            "tensors " + name + " and " + order[i]->first + " overlap");
  }
}

template <class T>
std::vector<float> decode(const std::string& name, const Tensor& tensor) {
  std::size_t bytes = sizeof(T);
  for (const std::size_t extent : tensor.shape)
    require(!__builtin_mul_overflow(bytes, extent, &bytes), "tensor " + name + " has too large a shape");
  require(bytes == tensor.data.size(), "tensor " + name + " has " + std::to_string(tensor.data.size()) +
                                           " bytes, but its shape needs " + std::to_string(bytes));
  std::vector<T> values(bytes / sizeof(T));
  std::ranges::copy(tensor.data, reinterpret_cast<char*>(values.data()));
  return std::vector<float>(values.begin(), values.end());
}

}  // namespace

Tensors parse(std::string_view file) {
  std::uint64_t length = 0;
  require(file.size() > sizeof length && file[sizeof length] == '{',
          tools::wrong_kind("a safetensors file", file));
  std::memcpy(&length, file.data(), sizeof length);
  file.remove_prefix(sizeof length);
  require(length <= file.size(), "it is cut short in its header");
  const Json header = Json::parse(file.substr(0, length), nullptr, /*allow_exceptions=*/false);
  require(header.is_object(), "its header is not valid JSON");

  Tensors tensors;
  for (const auto& [name, entry] : header.items())
    if (name != "__metadata__") tensors.emplace(name, locate(name, entry, file.substr(length)));
  require_disjoint(tensors);
  return tensors;
}

std::vector<float> to_floats(const std::string& name, const Tensor& tensor) {
  if (tensor.type == "F32") return decode<float>(name, tensor);
  if (tensor.type == "F16") return decode<Eigen::half>(name, tensor);
  if (tensor.type == "BF16") return decode<Eigen::bfloat16>(name, tensor);
  throw std::runtime_error("tensor " + name + " has type " + tensor.type + ", not F32, F16 or BF16");
}

}  // namespace safetensors
