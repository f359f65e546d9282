// Settings as rows of a table, which knows nothing of where their values come from.
#pragma once

#include <any>
#include <concepts>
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

/// Tells a configuration file how a setting's value may be written there.
enum class ValueType {
  /// The value is one number or text.
  word,
  /// The value is "on" or "off". Its flag takes no word, and a file has true or false.
  boolean,
  /// The value is a path. A relative one in a file starts at that file's directory.
  path,
  /// The value may be unix:PATH, whose PATH is treated likewise.
  socket_address,
  /// The value is words joined by commas. A file may give an array of them.
  comma_list,
};

/// Refers to a variable of any type, so that tables of settings can copy and compare values
/// without turning them into text.
class Variable {
 public:
  /// For a type that cannot be copied and compared, the result refers to nothing.
  template <class T>
  static Variable of(T& value) {
    Variable variable;
    if constexpr (std::regular<T>) {
      variable.pointer_ = &value;
      variable.assign_ = [](const std::any& to, const std::any& from) { at<T>(to) = at<T>(from); };
      variable.equals_ = [](const std::any& a, const std::any& b) { return at<T>(a) == at<T>(b); };
    }
    return variable;
  }

  // Both throw std::bad_any_cast unless `other` has the same type.
  void assign(const Variable& other) const { assign_(pointer_, other.pointer_); }
  bool equals(const Variable& other) const { return equals_(pointer_, other.pointer_); }

 private:
  template <class T>
  static T& at(const std::any& pointer) {
    return *std::any_cast<T*>(pointer);
  }

  std::any pointer_;
  std::function<void(const std::any&, const std::any&)> assign_;
  std::function<bool(const std::any&, const std::any&)> equals_;
};

/// A setting refers to the variable that it sets, which must outlive it.
struct Setting {
  std::string name;
  /// Help and errors show this name for each word that it takes, such as "SIZE".
  std::string placeholder;
  std::string help;
  /// Throws InvalidArgument.
  std::function<void(Words)> parse;
  /// Returns an empty string if the variable is unset.
  std::function<std::string()> print;
  /// If this is set, each use adds to a list.
  bool repeatable = false;
  ValueType type = ValueType::word;
  /// Only the daemon's settings need this.
  Variable variable{};
  /// A switch may also be given as a dash and this letter.
  char letter = 0;

  bool is_switch() const { return type == ValueType::boolean; }
};

struct SettingGroup {
  std::string title;
  std::vector<Setting> settings;
};

/// Returns the name that `word` clearly misspells, if exactly one of `names` qualifies. A name that
/// is merely closer than the others may mean something else, or the opposite.
std::optional<std::string_view> nearest(std::string_view word,
                                        std::span<const std::string_view> names);

/// Returns ", and 'NAME' is nearest", or nothing.
std::string nearest_clause(std::string_view word, std::span<const std::string_view> names);

/// Throws InvalidArgument for an empty word, which is what an unset shell variable gives.
void refuse_empty(std::string_view word);

// A format turns one word into a value and back. It states a `type` unless that is `word`.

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
  static constexpr ValueType type = ValueType::comma_list;
  std::string placeholder = "LIST";

  static void parse(std::string_view text, std::vector<unsigned>& value) {
    value = parse_list(text);
  }
  static std::string print(const std::vector<unsigned>& value) { return print_list(value); }
};

/// Any word but an empty one.
struct Text {
  std::string placeholder;

  static void parse(std::string_view text, std::string& value);
  static std::string print(const std::string& value) { return value; }
};

/// The name of a file or a directory.
struct FilePath {
  static constexpr ValueType type = ValueType::path;
  std::string placeholder;

  static void parse(std::string_view text, std::string& value) { Text::parse(text, value); }
  static std::string print(const std::string& value) { return value; }
};

/// The format of a type that has parse() and to_string().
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

template <class Format>
constexpr ValueType value_type_of() {
  if constexpr (requires { Format::type; }) {
    return Format::type;
  } else {
    return ValueType::word;
  }
}

template <class T, class Format>
Setting setting(const char* name, T& value, const Format& format, const char* help) {
  return {.name = name,
          .placeholder = format.placeholder,
          .help = help,
          .parse = [&value, format](Words words) { format.parse(words[0], value); },
          .print = [&value, format] { return format.print(value); },
          .type = value_type_of<Format>(),
          .variable = Variable::of(value)};
}

template <class T, class Format>
Setting setting(const char* name, std::optional<T>& value, const Format& format, const char* help) {
  return {.name = name,
          .placeholder = format.placeholder,
          .help = help,
          .parse = [&value, format](Words words) { format.parse(words[0], value.emplace()); },
          .print = [&value, format] { return value ? format.print(*value) : ""; },
          .type = value_type_of<Format>(),
          .variable = Variable::of(value)};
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

/// Makes a switch. `help` says what the non-default value does.
Setting setting(const char* name, bool& value, const char* help);

}  // namespace rdmarpc::cmd
