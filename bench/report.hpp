// Results as a table on standard output, and as a CSV file.
#pragma once

#include <fstream>
#include <string>
#include <vector>

#include "bench/layer.hpp"

namespace bench {

struct Cell {
  /// Ratios are also summed up for each group.
  enum class Kind { text, time, ratio, error };

  std::string column;
  Kind kind;
  double number = 0;  ///< NaN where there is nothing to report
  std::string text = {};
};

inline Cell time_cell(const char* column, double ms) { return {column, Cell::Kind::time, ms}; }
inline Cell ratio_cell(const char* column, double ratio) { return {column, Cell::Kind::ratio, ratio}; }
inline Cell error_cell(double error) { return {"error", Cell::Kind::error, error}; }
inline Cell text_cell(const char* column, const std::string& text) {
  return {column, Cell::Kind::text, 0, text};
}

/// Every row of a report has the same columns.
using Row = std::vector<Cell>;

class Report {
 public:
  /// The columns are as wide as these layers' names need.
  Report(const Settings& settings, const std::vector<Layer>& layers);

  /// Prints the row at once.
  void add(const Layer& layer, const Row& row);
  /// Prints each ratio's geometric mean and extremes, by group.
  void summarise() const;

 private:
  struct Entry {
    Layer layer;
    Row row;
  };

  void print_line(const std::string& group, const std::string& name, const Row& row,
                  void (*print)(const Cell&)) const;
  void summarise(const std::string& group, std::size_t column) const;
  void write_csv(const Layer& layer, const Row& row);

  Settings settings_;
  int group_width_ = 5;  ///< no less than its heading
  int name_width_ = 4;
  std::ofstream csv_;
  std::vector<Entry> entries_;
};

}  // namespace bench
