// Text for people: aligned tables, and numbers with units.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rdmarpc::cmd {

class Table {
 public:
  using Row = std::vector<std::string>;

  /// A heading that starts with '>' has its column aligned to the right. If all are otherwise
  /// empty, there is no line of headings.
  explicit Table(Row headings = {"", ""});

  void add(Row row);
  /// Returns the table, or the line `if_empty` if it has no rows.
  std::string text(std::string_view if_empty = {}) const;

 private:
  Row headings_;
  std::vector<bool> to_the_right_;
  std::vector<Row> rows_;
};

/// Gives "850 ns", "12.3 us", "4.56 ms", "7.89 s", "12min 03s", "5h 07min" or "3d 04h".
std::string time_text(double seconds);
/// Gives "0", "2.5", "987", "12.3k" or "4.56M".
std::string rate_text(double per_second);

}  // namespace rdmarpc::cmd
