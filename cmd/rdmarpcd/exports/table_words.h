// The lexical level of exports(5): comments, continuations, quotes and octal escapes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rdmarpc::cmd {

struct TableWord {
  std::string text;
  /// The line on which it starts, counted from 1.
  size_t line = 0;
};

class TableWords {
 public:
  /// `text` must outlive this.
  explicit TableWords(std::string_view text);

  /// Returns the words of the next entry, or none at the end. Throws InvalidArgument.
  std::vector<TableWord> next_entry();
  /// The line that is being read, which is the one at fault after an error.
  size_t line() const { return line_; }

 private:
  bool take_line_end();
  bool take_continuation();
  char take_character();
  TableWord take_word();

  std::string_view rest_;
  size_t line_ = 1;
};

}  // namespace rdmarpc::cmd
