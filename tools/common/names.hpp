// What flags and CSV files call the library's options.
#pragma once

#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "pool/options.hpp"
#include "wino/options.hpp"

namespace tools {

template <class Value>
Value choose(std::string_view what, std::string_view name,
             std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::string known;
  for (const auto& [choice, value] : choices) {
    if (choice == name) return value;
    known.append(known.empty() ? "" : ", ").append(choice);
  }
  throw std::invalid_argument(std::string(what) + " is '" + std::string(name) + "', but must be one of " +
                              known);
}

inline winopool::Algorithm to_algorithm(std::string_view name) {
  using enum winopool::Algorithm;
  return choose<winopool::Algorithm>("algorithm", name,
                                     {{"auto", automatic}, {"winograd", winograd}, {"direct", direct}});
}

inline winopool::PaddingMode to_padding_mode(std::string_view name) {
  using enum winopool::PaddingMode;
  return choose<winopool::PaddingMode>(
      "--padding-mode", name,
      {{"zeros", zeros}, {"reflect", reflect}, {"replicate", replicate}, {"circular", circular}});
}

inline winopool::PoolKind to_pool_kind(std::string_view name) {
  using enum winopool::PoolKind;
  return choose<winopool::PoolKind>(
      "kind", name,
      {{"max", max}, {"avg-include-pad", avg_include_pad}, {"avg-exclude-pad", avg_exclude_pad}, {"l2", l2}});
}

}  // namespace tools
