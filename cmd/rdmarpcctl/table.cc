#include "cmd/rdmarpcctl/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "mgmt/text.h"

namespace rdmarpc::cmd {
namespace {

/// Returns the text's width in terminal columns, which fmt reveals by how much it pads.
size_t width_of(const std::string& text) {
  const size_t field = 2 * text.size();
  return field + text.size() - fmt::format("{:<{}}", text, field).size();
}

std::string three_digits(double value) {
  return fmt::format("{:.{}f}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

}  // namespace

Table::Table(Row headings) : headings_(std::move(headings)) {
  for (std::string& heading : headings_) {
    to_the_right_.push_back(heading.starts_with('>'));
    heading.erase(0, to_the_right_.back() ? 1 : 0);
  }
}

void Table::add(Row row) {
  for (std::string& cell : row) {
    cell = cell.empty() ? "-" : mgmt::printable_message(cell);
  }
  rows_.push_back(std::move(row));
}

std::string Table::text(std::string_view if_empty) const {
  if (rows_.empty()) {
    return if_empty.empty() ? "" : fmt::format("{}\n", if_empty);
  }
  std::vector<Row> rows = rows_;
  if (!std::ranges::all_of(headings_, &std::string::empty)) {
    rows.insert(rows.begin(), headings_);
  }
  std::vector<size_t> widths(headings_.size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), width_of(row[column]));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      const bool last = column + 1 == row.size();
      text += to_the_right_[column] ? padding + row[column] : row[column] + (last ? "" : padding);
      text += last ? "\n" : "  ";
    }
  }
  return text;
}

std::string time_text(double seconds) {
  if (seconds < 0.9995e-6) {
    return fmt::format("{:.0f} ns", seconds * 1e9);
  }
  if (seconds < 0.9995e-3) {
    return three_digits(seconds * 1e6) + " us";
  }
  if (seconds < 0.9995) {
    return three_digits(seconds * 1e3) + " ms";
  }
  if (seconds < 60) {
    return three_digits(seconds) + " s";
  }
  const auto whole = static_cast<uint64_t>(seconds);
  if (whole < 3600) {
    return fmt::format("{}min {:02}s", whole / 60, whole % 60);
  }
  if (whole < 86400) {
    return fmt::format("{}h {:02}min", whole / 3600, whole / 60 % 60);
  }
  return fmt::format("{}d {:02}h", whole / 86400, whole / 3600 % 24);
}

std::string rate_text(double per_second) {
  if (per_second < 999.5) {
    return fmt::format("{:.{}f}", per_second, per_second > 0 && per_second < 9.95 ? 1 : 0);
  }
  return per_second < 999.5e3 ? three_digits(per_second / 1e3) + "k"
                              : three_digits(per_second / 1e6) + "M";
}

}  // namespace rdmarpc::cmd
