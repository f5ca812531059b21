// Reading a CSV file by column name.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "winopool/shape.hpp"

namespace wp = winopool;

namespace bench {

/// One line of a table. A field that is missing or malformed throws `std::invalid_argument`.
class Record {
 public:
  explicit Record(std::map<std::string, std::string> fields) : fields_(std::move(fields)) {}

  [[nodiscard]] bool has(const std::string& column) const { return fields_.contains(column); }
  /// Whether the column exists, and is not empty on this line.
  [[nodiscard]] bool gives(const std::string& column) const { return has(column) && !text(column).empty(); }
  [[nodiscard]] const std::string& text(const std::string& column) const;
  [[nodiscard]] wp::Index number(const std::string& column) const;
  /// From "3x5", or from "3" repeated for `rank` axes.
  [[nodiscard]] wp::Extents extents(const std::string& column, wp::Index rank = 1) const;

 private:
  std::map<std::string, std::string> fields_;
};

/// Repeats a single value for `rank` axes.
wp::Extents per_axis(wp::Extents values, wp::Index rank);

/// Calls `take` for each line under the header. Its `std::invalid_argument` gains the path and the line.
void read_table(const std::string& path, const std::function<void(const Record&)>& take);

}  // namespace bench
