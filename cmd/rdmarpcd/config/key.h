// A section of the configuration describes its variables with these.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cmd/common/setting.h"
#include "cmd/rdmarpcd/config/origin.h"

namespace rdmarpc::cmd {

/// One part of a list's entry: a word on the command line, and a key of a [[table]] in the file.
struct Field {
  std::string name;
  std::string placeholder;
  ValueType type = ValueType::word;
  /// Parses the word into the list's last entry. Throws InvalidArgument.
  std::function<void(std::string_view word)> parse;
  /// Optional fields come last.
  bool required = true;
};

/// Gives access to the entries of a list without knowing their type.
struct ListAccess {
  std::function<size_t()> size;
  std::function<Origin&(size_t index)> origin;
  /// Adds an entry for the fields to fill.
  std::function<void(const Origin& origin)> append;
  std::function<void(size_t first, size_t end)> erase;
};

/// A setting of the daemon: a flag, a key of the file, and a line of `rdmarpcctl config`. It refers
/// to a variable of one Config, which must outlive it.
struct Key : Setting {
  /// A Setting converts implicitly to a Key with `live` false, so a change to it takes effect only
  /// after a restart.
  Key(Setting plain) : Setting(std::move(plain)) {}

  /// DaemonController::apply() puts a live key into effect without a restart.
  bool live = false;
  /// Only a repeatable key has this.
  ListAccess list;
  /// The file may give each entry as a table of these, if there are any.
  std::vector<Field> fields;
  /// If set, it may throw a better error than "unknown key" for a name that is none of `fields`.
  std::function<void(std::string_view name)> explain_unknown_field;
  /// If set, this is only another flag for the key of that name.
  std::string alias_of;
};

struct KeyGroup {
  std::string title;
  std::vector<Key> keys;
};

inline Key live(Key key) {
  key.live = true;
  return key;
}

/// Makes a list key, and leaves its `parse` for the caller to set. `print` turns one value into
/// text.
template <class T, class Print>
Key unparsed_list_key(const char* name, Entries<T>& entries, const char* placeholder, Print print,
                      const char* help) {
  Key key(Setting{.name = name,
                  .placeholder = placeholder,
                  .help = help,
                  .parse = {},
                  .print = {},
                  .repeatable = true,
                  .variable = Variable::of(entries)});
  key.print = [&entries, print] {
    std::string text;
    for (const Entry<T>& entry : entries) {
      text += (text.empty() ? "" : " ") + print(entry.value);
    }
    return text;
  };
  key.list.size = [&entries] { return entries.size(); };
  key.list.origin = [&entries](size_t index) -> Origin& { return entries.at(index).origin; };
  key.list.append = [&entries](const Origin& origin) { entries.push_back({{}, origin}); };
  key.list.erase = [&entries](size_t first, size_t end) {
    entries.erase(entries.begin() + static_cast<ptrdiff_t>(first),
                  entries.begin() + static_cast<ptrdiff_t>(end));
  };
  return key;
}

/// Makes a list whose entries are one word each, of a type with parse() and to_string().
template <class T>
Key list_key(const char* name, Entries<T>& entries, const char* placeholder, const char* help) {
  Key key = unparsed_list_key(name, entries, placeholder, std::mem_fn(&T::to_string), help);
  key.parse = [&entries](Words words) { entries.push_back({T::parse(words[0])}); };
  return key;
}

/// Makes a list whose entries have several fields. The flag takes the words of `placeholder`, which
/// go to the first fields.
template <class T, class Print>
Key table_key(const char* name, Entries<T>& entries, const char* placeholder,
              const std::vector<Field>& fields, Print print, const char* help) {
  Key key = unparsed_list_key(name, entries, placeholder, print, help);
  key.type = fields.front().type;
  key.fields = fields;
  key.parse = [&entries, fields](Words words) {
    entries.emplace_back();
    for (size_t index = 0; index < words.size(); ++index) {
      fields.at(index).parse(words[index]);
    }
  };
  return key;
}

}  // namespace rdmarpc::cmd
