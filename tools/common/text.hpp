// Splitting text into fields and numbers.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace tools {

/// Empty fields are kept.
inline std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> fields(1);
  for (const char c : text) {
    if (c == separator) {
      fields.emplace_back();
    } else {
      fields.back() += c;
    }
  }
  return fields;
}

/// `what` names the text in the error.
template <class Number>
Number to_number(const std::string& what, const std::string& text) {
  std::istringstream stream(text);
  Number number{};
  if (!(stream >> number) || !stream.eof())
    throw std::invalid_argument(what + " has '" + text + "' where it needs " +
                                (std::is_integral_v<Number> ? "a whole number" : "a number"));
  return number;
}

template <class Number>
std::vector<Number> to_numbers(const std::string& what, const std::string& text, char separator) {
  std::vector<Number> numbers;
  for (const std::string& field : split(text, separator)) numbers.push_back(to_number<Number>(what, field));
  return numbers;
}

}  // namespace tools
