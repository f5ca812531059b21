#include "bench/report.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iomanip>
#include <sstream>
#include <stdexcept>

namespace bench {
namespace {

void print_heading(const Cell& cell) {
  std::printf(cell.kind == Cell::Kind::text ? "  %-28s" : " %10s", cell.column.c_str());
}

void print_value(const Cell& cell) {
  if (std::isnan(cell.number)) {
    std::printf(" %10s", "-");
    return;
  }
  switch (cell.kind) {
    case Cell::Kind::text: std::printf("  %-28s", cell.text.c_str()); break;
    case Cell::Kind::time: std::printf(" %10.4f", cell.number); break;
    case Cell::Kind::ratio: std::printf(" %10.2f", cell.number); break;
    case Cell::Kind::error: std::printf(" %10.1e", cell.number); break;
  }
}

/// In quotes only where a reader needs them.
std::string to_field(const std::string& text) {
  if (text.find_first_of(",\"") == std::string::npos) return text;
  return (std::ostringstream() << std::quoted(text, '"', '"')).str();
}

}  // namespace

void Report::print_line(const std::string& group, const std::string& name, const Row& row,
                        void (*print)(const Cell&)) const {
  std::printf("%-*s %-*s", group_width_, group.c_str(), name_width_, name.c_str());
  for (const Cell& cell : row) print(cell);
  std::printf("\n");
  std::fflush(stdout);
}

Report::Report(const Settings& settings, const std::vector<Layer>& layers) : settings_(settings) {
  for (const Layer& layer : layers) {
    group_width_ = std::max(group_width_, static_cast<int>(layer.group.size()));
    name_width_ = std::max(name_width_, static_cast<int>(layer.name.size()));
  }
  if (settings.csv.empty()) return;
  csv_.open(settings.csv);
  if (!csv_) throw std::runtime_error("cannot write " + settings.csv);
}

void Report::add(const Layer& layer, const Row& row) {
  if (entries_.empty()) print_line("group", "name", row, print_heading);
  print_line(layer.group, layer.name, row, print_value);
  if (csv_.is_open()) write_csv(layer, row);
  entries_.push_back({layer, row});
}

void Report::write_csv(const Layer& layer, const Row& row) {
  if (entries_.empty()) {
    csv_ << "group,name,layout,dtype,threads,input";
    for (const Cell& cell : row) csv_ << ',' << cell.column;
    csv_ << '\n';
  }
  csv_ << to_field(layer.group) << ',' << to_field(layer.name) << ',' << settings_.layout << ','
       << settings_.dtype << ',' << settings_.threads << ',' << settings_.input;
  for (const Cell& cell : row) {
    csv_ << ',';
    if (cell.kind == Cell::Kind::text) {
      csv_ << to_field(cell.text);
    } else if (!std::isnan(cell.number)) {
      csv_ << cell.number;
    }
  }
  if (!(csv_ << '\n' << std::flush)) throw std::runtime_error("cannot write " + settings_.csv);
}

void Report::summarise() const {
  std::printf("\n");
  std::vector<std::string> groups;
  for (const auto& [layer, row] : entries_) {
    if (std::ranges::count(groups, layer.group) > 0) continue;
    groups.push_back(layer.group);
    for (std::size_t column = 0; column < row.size(); ++column)
      if (row[column].kind == Cell::Kind::ratio) summarise(layer.group, column);
  }
}

void Report::summarise(const std::string& group, std::size_t column) const {
  std::vector<std::pair<double, std::string>> ratios;
  for (const auto& [layer, row] : entries_)
    if (layer.group == group && !std::isnan(row[column].number))
      ratios.emplace_back(row[column].number, layer.name);
  if (ratios.empty()) return;
  double log_sum = 0;
  for (const auto& [ratio, name] : ratios) log_sum += std::log(ratio);
  const auto [least, most] = std::ranges::minmax(ratios);
  std::printf("%-*s %-10s geometric mean %.2f over %zu layers, from %.2f (%s) to %.2f (%s)\n", group_width_,
              group.c_str(), entries_.front().row[column].column.c_str(),
              std::exp(log_sum / static_cast<double>(ratios.size())), ratios.size(), least.first,
              least.second.c_str(), most.first, most.second.c_str());
}

}  // namespace bench
