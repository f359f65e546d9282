#include "cmd/common/setting.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

/// Levenshtein's, but a changed character counts as two edits, so that a word that was cut short
/// is nearer to its whole than to any other short one.
size_t edit_distance(std::string_view word, std::string_view name) {
  std::vector<size_t> row(name.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char c : word) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t change = diagonal + (std::tolower(c) == name[column - 1] ? 0 : 2);
      diagonal = row[column];
      row[column] = std::min({change, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view nearest(std::string_view word, std::span<const std::string_view> names) {
  return *std::ranges::min_element(names, {}, [&](std::string_view name) {
    return static_cast<double>(edit_distance(word, name)) /
           static_cast<double>(word.size() + name.size());
  });
}

void Text::parse(std::string_view text, std::string& value) {
  if (text.empty()) {
    throw InvalidArgument("it is empty; give it a value");
  }
  value = text;
}

size_t Choice::index_of(std::string_view text) const {
  const std::vector<std::string_view> names = split(placeholder, '|');
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) {
    throw InvalidArgument(fmt::format("'{}' is unknown, and '{}' is nearest; write one of {}",
                                      escaped(text), nearest(text, names), placeholder));
  }
  return found - names.begin();
}

Setting setting(const char* name, bool& value, const char* help) {
  Setting result = setting(name, value, Choice{"off|on"}, help);
  result.placeholder.clear();
  return result;
}

}  // namespace rdmarpc::cmd
