#include "bench/table.hpp"

#include <fstream>

#include "tools/common/text.hpp"

namespace bench {

const std::string& Record::text(const std::string& column) const {
  if (!has(column)) throw std::invalid_argument("there is no column '" + column + "'");
  return fields_.at(column);
}

wp::Index Record::number(const std::string& column) const {
  return tools::to_number<wp::Index>(column, text(column));
}

wp::Extents Record::extents(const std::string& column, wp::Index rank) const {
  return per_axis(tools::to_numbers<wp::Index>(column, text(column), 'x'), rank);
}

wp::Extents per_axis(wp::Extents values, wp::Index rank) {
  if (values.size() == 1)
    while (values.size() < rank) values.push_back(values[0]);
  return values;
}

void read_table(const std::string& path, const std::function<void(const Record&)>& take) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  std::vector<std::string> columns;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    std::erase(line, '\r');
    if (line.empty()) continue;
    const std::vector<std::string> fields = tools::split(line, ',');
    if (columns.empty()) {
      columns = fields;
      continue;
    }
    try {
      if (fields.size() != columns.size())
        throw std::invalid_argument("it does not have one field per column");
      std::map<std::string, std::string> named;
      for (std::size_t i = 0; i < columns.size(); ++i) named[columns[i]] = fields[i];
      take(Record(std::move(named)));
    } catch (const std::invalid_argument& error) {
      throw std::runtime_error(path + ", line " + std::to_string(number) + ": " + error.what());
    }
  }
}

}  // namespace bench
