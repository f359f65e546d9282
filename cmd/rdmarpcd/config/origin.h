// Where the values of the daemon's settings come from.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace rdmarpc::cmd {

struct Origin {
  enum class Kind { built_in, file, command_line, rdmarpcctl };

  Kind kind = Kind::built_in;
  /// This is "FILE:LINE" for a value from the file, and otherwise empty.
  std::string line{};

  bool is_default() const { return kind == Kind::built_in; }
  /// Returns what `rdmarpcctl config` shows.
  std::string to_string() const;
};

/// One entry of a list. Entries of one list may come from different lines, or from an operator.
template <class T>
struct Entry {
  T value{};
  Origin origin{};

  /// A value that has only moved to another line has not changed.
  bool operator==(const Entry& other) const { return value == other.value; }
};

template <class T>
using Entries = std::vector<Entry<T>>;

template <class T>
std::vector<T> values_of(const Entries<T>& entries) {
  std::vector<T> values(entries.size());
  std::ranges::transform(entries, values.begin(), &Entry<T>::value);
  return values;
}

}  // namespace rdmarpc::cmd
