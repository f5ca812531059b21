// Reading a CSV file by column name, as a spreadsheet saves it or a person types it.
#pragma once

#define CSV_IO_NO_THREAD
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wstringop-truncation"  // it shortens long file names on purpose
#endif
#include <libfccp/csv.h>
#pragma GCC diagnostic pop

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "examples/program/files.hpp"
#include "tools/common/file_kind.hpp"
#include "tools/common/text.hpp"
#include "winopool/shape.hpp"

namespace wp = winopool;

namespace bench {

/// Repeats a single value for `rank` axes.
inline wp::Extents per_axis(wp::Extents values, wp::Index rank) {
  if (values.size() == 1)
    while (values.size() < rank) values.push_back(values[0]);
  return values;
}

/// One line of a table. A field that is missing or malformed throws `std::invalid_argument`.
class Record {
 public:
  Record(const std::vector<std::string>& columns, const std::vector<std::string>& fields) {
    if (fields.size() != columns.size())
      throw std::invalid_argument(
          wp::detail::concat("it has ", fields.size(), " field(s), but the header has ", columns.size()));
    for (std::size_t i = 0; i < columns.size(); ++i) fields_[columns[i]] = fields[i];
  }

  [[nodiscard]] bool has(const std::string& column) const { return fields_.contains(column); }
  /// Whether the column exists, and is not empty on this line.
  [[nodiscard]] bool gives(const std::string& column) const { return has(column) && !text(column).empty(); }
  [[nodiscard]] const std::string& text(const std::string& column) const {
    if (has(column)) return fields_.at(column);
    std::string known;
    for (const auto& [name, field] : fields_) known += (known.empty() ? "'" : ", '") + name + "'";
    throw std::invalid_argument("the header has no column '" + column + "', only " + known);
  }
  [[nodiscard]] wp::Index number(const std::string& column) const {
    return tools::to_number<wp::Index>(column, text(column));
  }
  /// From "3x5", or from "3" repeated for `rank` axes.
  [[nodiscard]] wp::Extents extents(const std::string& column, wp::Index rank = 1) const {
    return per_axis(tools::to_numbers<wp::Index>(column, text(column), 'x'), rank);
  }
  /// For a column that may be left out or empty.
  [[nodiscard]] wp::Extents extents_or(const std::string& column, wp::Index otherwise, wp::Index rank) const {
    return gives(column) ? extents(column, rank) : per_axis(otherwise, rank);
  }

 private:
  std::map<std::string, std::string> fields_;
};

namespace csv {

template <char separator>
std::vector<std::string> split(char* line) try {
  using Quotes = io::double_quote_escape<separator, '"'>;
  using Blanks = io::trim_chars<' ', '\t'>;
  std::vector<std::string> fields;
  while (line != nullptr) {
    char* begin = nullptr;
    char* end = nullptr;
    io::detail::chop_next_column<Quotes>(line, begin, end);
    Blanks::trim(begin, end);
    Quotes::unescape(begin, end);
    Blanks::trim(begin, end);
    fields.emplace_back(begin, end);
  }
  return fields;
} catch (const io::error::escaped_string_not_closed&) {
  throw std::invalid_argument("a quote is not closed on this line");
}

using Splitter = std::vector<std::string> (*)(char*);

inline Splitter splitter_for(std::string_view header) {
  if (header.find(',') != std::string_view::npos) return split<','>;
  return header.find(';') != std::string_view::npos ? split<';'> : split<'\t'>;
}

/// "Output Padding" names the column `output_padding`.
inline std::vector<std::string> to_columns(std::vector<std::string> names) {
  if (std::ssize(names) - std::ranges::count(names, "") < 2)
    throw std::invalid_argument(
        "the first line must name the columns, with commas, semicolons or tabs between them");
  for (std::string& name : names)
    for (char& c : name) c = c == ' ' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  for (const std::string& name : names)
    if (!name.empty() && std::ranges::count(names, name) > 1)
      throw std::invalid_argument("the header has column '" + name + "' twice");
  return names;
}

inline std::string read_text(const std::string& path) try {
  std::string text = program::read_file(path);
  if (text.find('\0') != std::string::npos)
    throw std::runtime_error(tools::wrong_kind("UTF-8 text", text) + ": save it as CSV in UTF-8");
  if (text.find('\r') < text.find('\n') && text.find("\r\n") != text.find('\r'))
    throw std::runtime_error("its lines end in CR alone: save it with LF or CRLF");
  return text;
} catch (const std::runtime_error& error) {
  throw std::runtime_error("cannot read " + path + ": " + error.what());
}

}  // namespace csv

/// Calls `take` for each line under the header, except those with nothing in any field. Its
/// `std::invalid_argument` gains the path and the line's number.
inline void read_table(const std::string& path, const std::function<void(const Record&)>& take) {
  const std::string text = csv::read_text(path);
  io::LineReader lines(path, text.data(), text.data() + text.size());
  csv::Splitter split = nullptr;
  std::vector<std::string> columns;
  while (char* line = lines.next_line()) {
    try {
      if (columns.empty()) split = csv::splitter_for(line);
      const std::vector<std::string> fields = split(line);
      if (std::ranges::all_of(fields, &std::string::empty)) continue;
      if (columns.empty()) {
        columns = csv::to_columns(fields);
      } else {
        take(Record(columns, fields));
      }
    } catch (const std::invalid_argument& error) {
      throw std::runtime_error(
          wp::detail::concat(path, ", line ", lines.get_file_line(), ": ", error.what()));
    }
  }
}

}  // namespace bench
