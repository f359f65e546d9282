#include "cmd/common/setting.h"

#include <algorithm>
#include <cctype>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

/// Shorter words, such as "ro" and "rw", are too similar to tell a misspelling.
constexpr size_t shortest_misspelling = 4;

std::string folded(std::string_view word) {
  std::string text;
  for (const unsigned char c : word.substr(0, word.find('='))) {
    text += static_cast<char>(c == '_' ? '-' : std::tolower(c));
  }
  return text;
}

/// Says whether one character was added, left out, changed, or swapped with its neighbour.
bool differs_by_one_edit(std::string_view word, std::string_view name) {
  const size_t common = std::ranges::mismatch(word, name).in1 - word.begin();
  word.remove_prefix(common);
  name.remove_prefix(common);
  while (!word.empty() && !name.empty() && word.back() == name.back()) {
    word.remove_suffix(1);
    name.remove_suffix(1);
  }
  return (word.size() <= 1 && name.size() <= 1) ||
         (word.size() == 2 && name.size() == 2 && word[0] == name[1] && word[1] == name[0]);
}

bool is_misspelling(const std::string& word, const std::string& name) {
  // A different first character may negate the word, as in "async".
  if (word.size() < shortest_misspelling || word[0] != name[0]) {
    return false;
  }
  // A name that is cut at a hyphen has a meaning of its own.
  const bool is_cut_short = name.starts_with(word) && 2 * word.size() > name.size() &&
                            name[word.size()] != '-' && word.back() != '-';
  return is_cut_short || differs_by_one_edit(word, name);
}

}  // namespace

std::optional<std::string_view> nearest(std::string_view word,
                                        std::span<const std::string_view> names) {
  const std::string plain = folded(word);
  // Dropping a value could reverse the meaning, as in "insecure=no".
  const auto keeps_value = [&](std::string_view name) {
    return word.find('=') == word.npos || name.ends_with('=');
  };
  if (const auto same = std::ranges::find(names, plain, folded); same != names.end()) {
    return keeps_value(*same) ? std::optional(*same) : std::nullopt;
  }
  const auto fits = [&](std::string_view name) {
    return keeps_value(name) && is_misspelling(plain, folded(name));
  };
  return std::ranges::count_if(names, fits) == 1 ? std::optional(*std::ranges::find_if(names, fits))
                                                 : std::nullopt;
}

std::string nearest_clause(std::string_view word, std::span<const std::string_view> names) {
  const std::optional<std::string_view> name = nearest(word, names);
  return name ? fmt::format(", and '{}' is nearest", *name) : "";
}

void refuse_empty(std::string_view word) {
  if (word.empty()) {
    throw InvalidArgument("it is empty; give it a value");
  }
}

void Text::parse(std::string_view text, std::string& value) {
  refuse_empty(text);
  value = text;
}

size_t Choice::index_of(std::string_view text) const {
  const std::vector<std::string_view> names = split(placeholder, '|');
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) {
    throw InvalidArgument(fmt::format("'{}' is unknown{}; write one of {}", escaped(text),
                                      nearest_clause(text, names), placeholder));
  }
  return found - names.begin();
}

Setting setting(const char* name, bool& value, const char* help) {
  Setting result = setting(name, value, Choice{"off|on"}, help);
  result.placeholder.clear();
  result.type = ValueType::boolean;
  return result;
}

}  // namespace rdmarpc::cmd
