// The one file that includes toml++, which is slow to compile.
#include "cmd/rdmarpcd/config_file.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>

#include "base/log.h"
#include "mgmt/text.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

std::string text_of_file(const std::string& path) {
  constexpr size_t limit = size_t{1} << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text(limit + 1, '\0');
  if (!file || file.read(text.data(), std::ssize(text)).bad()) {
    const std::string cause = errno_text(errno);
    throw Error(fmt::format("cannot read {}: {}; give --config a file that this user can read",
                            escaped(path), cause));
  }
  if (!file.eof()) {
    throw InvalidArgument(
        fmt::format("{} is over {}; give --config a TOML file", escaped(path), size_text(limit)));
  }
  text.resize(file.gcount());
  return text;
}

/// toml++ recurses once for each part of a dotted key, without a limit. No setting has such a key.
void refuse_deep_keys(const std::string& path, std::string_view text) {
  size_t dots = 0;
  char awaited = 0;  // What ends the string or the comment that we are in.
  for (size_t i = 0; i < text.size(); ++i) {
    const char next = text[i];
    if (awaited != 0) {
      i += awaited == '"' && next == '\\' ? 1 : 0;
      awaited = next == awaited ? '\0' : awaited;
    } else if (next == '"' || next == '\'' || next == '#') {
      awaited = next == '#' ? '\n' : next;
    } else if (next == '.' && ++dots > 1000) {
      throw InvalidArgument(fmt::format("{}:{}: too many dots outside quotes; no key has one",
                                        escaped(path),
                                        std::ranges::count(text.substr(0, i), '\n') + 1));
    }
  }
}

/// A table keeps its keys sorted by name.
auto in_written_order(const toml::table& table) {
  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  for (const auto& [key, node] : table) {
    entries.emplace_back(&key, &node);
  }
  std::ranges::sort(entries, [](const auto& a, const auto& b) {
    return a.first->source().begin < b.first->source().begin;
  });
  return entries;
}

class FileReader {
 public:
  explicit FileReader(std::string path) : path_(std::move(path)) {}

  Values read() {
    const toml::table document = parse();
    Values values;
    for (const auto& [key, node] : in_written_order(document)) {
      line_ = key->source().begin.line;
      try {
        key_.clear();
        const Setting& row = trial_.at(key->str());
        key_ = row.name + ": ";
        Value& value = values[row.name];
        value.origin = origin();
        value.uses = uses_of(row, *node);
      } catch (const InvalidArgument& error) {
        throw InvalidArgument(fmt::format("{}: {}{}", escaped(origin()), key_, error.what()));
      }
    }
    return values;
  }

 private:
  std::string origin() const { return fmt::format("{}:{}", path_, line_); }

  toml::table parse() {
    const std::string text = text_of_file(path_);
    refuse_deep_keys(path_, text);
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      line_ = error.source().begin.line;
      const std::string cause = mgmt::printable_message(error.description());
      const char* const fix = cause.find("utf-8") != std::string::npos
                                  ? "save the file as UTF-8"
                                  : "write each key once, as key = value, with text, sizes and "
                                    "times in straight quotes";
      throw InvalidArgument(fmt::format("{}: {}; {}", escaped(origin()), cause, fix));
    }
  }

  std::vector<Value::Use> uses_of(const Setting& row, const toml::node& node) {
    if (!row.repeatable || !node.is_array()) {
      return {use_of(row, node)};
    }
    std::vector<Value::Use> uses;
    for (const toml::node& entry : *node.as_array()) {
      uses.push_back(use_of(row, entry));
    }
    return uses;
  }

  Value::Use use_of(const Setting& row, const toml::node& node) {
    line_ = node.source().begin.line;
    Value::Use use{.origin = origin()};
    const std::vector<std::string_view> kinds = split(row.placeholder, ' ');
    if (!row.fields.empty() && node.is_table()) {
      use.words = words_of_table(row, kinds, *node.as_table());
    } else if (kinds.size() > 1) {
      throw InvalidArgument(fmt::format("it is not a table; write it as [[{}]]", row.name));
    } else {
      use.words = {word_of(node, row.placeholder)};
      row.parse(use.words);
    }
    return use;
  }

  std::vector<std::string> words_of_table(const Setting& row,
                                          const std::vector<std::string_view>& required,
                                          const toml::table& table) {
    for (const auto& [key, node] : in_written_order(table)) {
      line_ = key->source().begin.line;
      check_field(row, key->str());
    }
    std::vector<std::string> words(row.fields.size());
    for (size_t index = 0; index < words.size(); ++index) {
      const toml::node* const node = table.get(row.fields[index]);
      line_ = (node != nullptr ? *node : table).source().begin.line;
      if (node != nullptr) {
        words[index] = word_of(*node, index < required.size() ? required[index] : "LIST");
      } else if (index < required.size()) {
        throw InvalidArgument(fmt::format("the table lacks '{}'; add it", row.fields[index]));
      }
      // After each word, so that an error has that word's line.
      if (index + 1 >= required.size()) {
        row.parse(words);
      }
    }
    return words;
  }

  void check_field(const Setting& row, std::string_view key) const {
    const std::vector<std::string_view> names(row.fields.begin(), row.fields.end());
    if (std::ranges::count(names, key) != 0) {
      return;
    }
    // Moved up, these would open more than the one export.
    const char* const option = key == "allow"         ? "allow=CIDR"
                               : key == "read-only"   ? R"(ro" or "rw)"
                               : key == "root-squash" ? R"(root_squash" or "no_root_squash)"
                                                      : nullptr;
    if (row.name == "export" && option != nullptr) {
      throw InvalidArgument(fmt::format(
          "'{}' is a default for every export, and has no place in a table; for this export "
          "alone, write options = \"{}\"",
          key, option));
    }
    if (trial_.find(key) != nullptr) {
      throw InvalidArgument(fmt::format(
          "'{}' is within the table, which takes only {}; move it above the first table", key,
          fmt::join(names, ", ")));
    }
    const std::optional<std::string_view> name = nearest(key, names);
    throw InvalidArgument(
        name ? fmt::format("unknown key '{}'; the nearest is '{}'", escaped(key), *name)
             : fmt::format("unknown key '{}'; the table takes only {}", escaped(key),
                           fmt::join(names, ", ")));
  }

  /// As it would be on the command line. `kind` is the word's placeholder.
  std::string word_of(const toml::node& node, std::string_view kind) const {
    if (kind.empty()) {
      if (!node.is_boolean()) {
        throw InvalidArgument("it is a switch; write true or false, without quotes");
      }
      return node.as_boolean()->get() ? "on" : "off";
    }
    if (node.is_integer()) {
      return anchored(fmt::to_string(node.as_integer()->get()), kind);
    }
    if (node.is_floating_point()) {
      return fmt::to_string(node.as_floating_point()->get());
    }
    if (node.is_string()) {
      return anchored(node.as_string()->get(), kind);
    }
    if (node.is_array() && kind == "LIST") {
      std::vector<std::string> entries;
      for (const toml::node& entry : *node.as_array()) {
        entries.push_back(word_of(entry, "entry"));
      }
      return fmt::to_string(fmt::join(entries, ","));
    }
    throw InvalidArgument(
        fmt::format("it has the wrong type; write one {}, as a number or in quotes", kind));
  }

  /// A relative path starts at the file, wherever the daemon was started.
  std::string anchored(const std::string& word, std::string_view kind) const {
    if (word.find('\0') != std::string::npos) {
      throw InvalidArgument(fmt::format("'{}' has a NUL; leave it out", escaped(word)));
    }
    const std::string scheme = kind == "ADDRESS" && word.starts_with("unix:") ? "unix:" : "";
    if ((kind != "DIR" && kind != "FILE" && scheme.empty()) || word == scheme) {
      return word;
    }
    return scheme +
           (std::filesystem::path(path_).parent_path() / word.substr(scheme.size())).string();
  }

  const std::string path_;
  /// Parses each use, to find mistakes while their line is known.
  Keys trial_;
  /// What is being read.
  uint32_t line_ = 0;
  std::string key_;
};

}  // namespace

Values read_config_file(const std::string& path) { return FileReader(path).read(); }

}  // namespace rdmarpc::cmd
