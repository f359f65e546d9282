#include "cmd/rdmarpcd/exports/table_words.h"

#include <algorithm>

#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

using namespace std::string_view_literals;

constexpr size_t max_table_word = 4096;

bool ends_line(char c) { return c == '\n' || c == '\r'; }
bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool is_octal_digit(char c) { return c >= '0' && c <= '7'; }

}  // namespace

TableWords::TableWords(std::string_view text) : rest_(text) {
  if (constexpr std::string_view mark = "\xef\xbb\xbf"; rest_.starts_with(mark)) {
    rest_.remove_prefix(mark.size());
  }
}

bool TableWords::take_line_end() {
  if (rest_.empty() || !ends_line(rest_[0])) {
    return false;
  }
  rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
  ++line_;
  return true;
}

bool TableWords::take_continuation() {
  if (!rest_.starts_with('\\') || (rest_.size() > 1 && !ends_line(rest_[1]))) {
    return false;
  }
  rest_.remove_prefix(1);
  take_line_end();
  return true;
}

char TableWords::take_character() {
  const bool is_escape = rest_.size() >= 4 && rest_[0] == '\\' && rest_[1] <= '3' &&
                         std::ranges::all_of(rest_.substr(1, 3), is_octal_digit);
  const char c =
      is_escape
          ? static_cast<char>((rest_[1] - '0') << 6 | (rest_[2] - '0') << 3 | (rest_[3] - '0'))
          : rest_[0];
  if (c == '\0') {
    throw InvalidArgument("it has a NUL; save the file as UTF-8");
  }
  rest_.remove_prefix(is_escape ? 4 : 1);
  return c;
}

TableWord TableWords::take_word() {
  TableWord word{.text = {}, .line = line_};
  bool is_quoted = false;
  while (!rest_.empty() && !ends_line(rest_[0]) && (is_quoted || !is_blank(rest_[0])) &&
         !take_continuation()) {
    if (rest_[0] == '"') {
      is_quoted = !is_quoted;
      rest_.remove_prefix(1);
    } else {
      word.text += take_character();
    }
    if (word.text.size() > max_table_word) {
      throw InvalidArgument("a word is over 4096 bytes; give a file in the form of exports(5)");
    }
  }
  if (is_quoted) {
    line_ = word.line;
    throw InvalidArgument("a quotation mark is not closed; close it on the same line");
  }
  return word;
}

std::vector<TableWord> TableWords::next_entry() {
  std::vector<TableWord> words;
  while (!rest_.empty()) {
    if (take_line_end()) {
      if (!words.empty()) {
        break;
      }
    } else if (is_blank(rest_[0])) {
      rest_.remove_prefix(1);
    } else if (rest_[0] == '#') {
      // As for exportfs(8), a backslash does not continue a comment or the entry before it.
      rest_.remove_prefix(std::min(rest_.find_first_of("\r\n\0"sv), rest_.size()));
    } else if (!take_continuation()) {
      words.push_back(take_word());
    }
  }
  return words;
}

}  // namespace rdmarpc::cmd
