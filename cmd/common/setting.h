// Settings as rows of a table, which knows nothing of where their values come from.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cmd/common/units.h"

namespace rdmarpc::cmd {

using Words = std::span<const std::string>;

/// It refers to the variable that it sets, which must outlive it.
struct Setting {
  std::string name;
  /// A name for each word that it takes, such as "SIZE". Empty for a switch, which takes "on" or
  /// "off".
  std::string placeholder;
  std::string help;
  /// Throws InvalidArgument.
  std::function<void(Words)> parse;
  /// Empty if the variable is unset.
  std::function<std::string()> print;
  /// Each use adds to a list.
  bool repeatable = false;

  // The rest is for the daemon, whose file and rdmarpcctl know a setting by its name.

  /// Whether it can change without a restart.
  bool live = false;
  /// If set, a use may be a [[name]] table with these keys, one for each word. Those beyond the
  /// words of `placeholder` are optional: `parse` gets them empty, or not at all.
  std::vector<std::string> fields{};
  /// If set, this is only another flag for the setting of that name, which can parse its words.
  std::string alias_of{};
};

struct SettingGroup {
  std::string title;
  std::vector<Setting> settings;
};

/// The one of `names` of which `word` can only be a misspelling, if there is just one. A name that
/// is merely closer than the others may mean something else, or the opposite.
std::optional<std::string_view> nearest(std::string_view word,
                                        std::span<const std::string_view> names);

/// ", and 'NAME' is nearest", or nothing.
std::string nearest_clause(std::string_view word, std::span<const std::string_view> names);

// A format turns one word into a value and back.

struct Number {
  uint64_t min = 0;
  uint64_t max = UINT64_MAX;
  std::string placeholder = "N";

  template <class T>
  void parse(std::string_view text, T& value) const {
    const uint64_t limit = std::numeric_limits<T>::max();
    value = static_cast<T>(parse_number(text, min, limit < max ? limit : max));
  }
  static std::string print(uint64_t value) { return std::to_string(value); }
};

struct Size {
  std::string placeholder = "SIZE";

  template <class T>
  static void parse(std::string_view text, T& value) {
    value = static_cast<T>(parse_size(text, std::numeric_limits<T>::max()));
  }
  static std::string print(uint64_t value) { return print_size(value); }
};

struct Duration {
  std::string placeholder = "TIME";

  template <class T>
  static void parse(std::string_view text, T& value) {
    value = std::chrono::duration_cast<T>(parse_duration(text, T(1)));
  }
  static std::string print(std::chrono::microseconds value) { return print_duration(value); }
};

struct NumberList {
  std::string placeholder = "LIST";

  static void parse(std::string_view text, std::vector<unsigned>& value) {
    value = parse_list(text);
  }
  static std::string print(const std::vector<unsigned>& value) { return print_list(value); }
};

/// Any word but an empty one, which is what an unset shell variable gives.
struct Text {
  std::string placeholder;

  static void parse(std::string_view text, std::string& value);
  static std::string print(const std::string& value) { return value; }
};

/// For a type with parse() and to_string().
struct Parsed {
  std::string placeholder;

  template <class T>
  static void parse(std::string_view text, T& value) {
    value = T::parse(text);
  }
  static std::string print(const auto& value) { return value.to_string(); }
};

/// An enum or a bool. `placeholder` names its values from 0 up, as in "null|read|write".
struct Choice {
  std::string placeholder;

  template <class T>
  void parse(std::string_view text, T& value) const {
    value = static_cast<T>(index_of(text));
  }
  std::string print(auto value) const {
    return std::string(split(placeholder, '|').at(static_cast<size_t>(value)));
  }
  size_t index_of(std::string_view text) const;
};

template <class T, class Format>
Setting setting(const char* name, T& value, const Format& format, const char* help) {
  return {name, format.placeholder, help,
          [&value, format](Words words) { format.parse(words[0], value); },
          [&value, format] { return format.print(value); }};
}

template <class T, class Format>
Setting setting(const char* name, std::optional<T>& value, const Format& format, const char* help) {
  return {name, format.placeholder, help,
          [&value, format](Words words) { format.parse(words[0], value.emplace()); },
          [&value, format] { return value ? format.print(*value) : ""; }};
}

template <class T, class Format>
Setting repeatable(const char* name, std::vector<T>& values, const Format& format,
                   const char* help) {
  const auto print = [&values, format] {
    std::string text;
    for (const T& value : values) {
      text += (text.empty() ? "" : " ") + format.print(value);
    }
    return text;
  };
  return {name,  format.placeholder,
          help,  [&values, format](Words words) { format.parse(words[0], values.emplace_back()); },
          print, true};
}

/// A switch. `help` says what turning it away from its default does.
Setting setting(const char* name, bool& value, const char* help);

}  // namespace rdmarpc::cmd
