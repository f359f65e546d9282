// Only this file includes toml++, which is slow to compile.
#include "cmd/rdmarpcd/config/file.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>

#include "base/log.h"
#include "cmd/rdmarpcd/config/keys.h"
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
  std::string_view awaited;  // This text ends the string or the comment that `i` is in.
  for (size_t i = 0; i < text.size(); ++i) {
    const char next = text[i];
    const std::string_view rest = text.substr(i);
    if (awaited.starts_with('"') && next == '\\') {
      ++i;
    } else if (!awaited.empty()) {
      // A multi-line string may have quotes of its own just before its last three.
      if (rest.starts_with(awaited) &&
          (awaited.size() == 1 || !rest.substr(1).starts_with(awaited))) {
        i += std::exchange(awaited, {}).size() - 1;
      }
    } else if (next == '#') {
      awaited = "\n";
    } else if (next == '"' || next == '\'') {
      awaited = rest.substr(0, rest.starts_with(std::string(3, next)) ? 3 : 1);
      i += awaited.size() - 1;
    } else if (next == '.' && ++dots > 1000) {
      throw InvalidArgument(fmt::format("{}:{}: too many dots outside quotes; no key has one",
                                        escaped(path),
                                        std::ranges::count(text.substr(0, i), '\n') + 1));
    }
  }
}

/// A table sorts its keys by name, but the mistake to report is the first in the file.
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

  Config read() && {
    const toml::table document = parse();
    for (const auto& [name, node] : in_written_order(document)) {
      line_ = name->source().begin.line;
      std::string label;
      try {
        const Key& key = keys_.at(name->str());
        label = key.name + ": ";
        config_.origins[key.name] = origin();
        read_key(key, *node);
      } catch (const InvalidArgument& error) {
        throw InvalidArgument(fmt::format("{}: {}{}", escaped(origin().line), label, error.what()));
      }
    }
    return std::move(config_);
  }

 private:
  Origin origin() const { return {Origin::Kind::file, fmt::format("{}:{}", path_, line_)}; }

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
      throw InvalidArgument(fmt::format("{}: {}; {}", escaped(origin().line), cause, fix));
    }
  }

  void read_key(const Key& key, const toml::node& node) {
    if (!key.repeatable || !node.is_array()) {
      read_entry(key, node);
      return;
    }
    for (const toml::node& entry : *node.as_array()) {
      read_entry(key, entry);
    }
  }

  void read_entry(const Key& key, const toml::node& node) {
    line_ = node.source().begin.line;
    if (!key.fields.empty() && node.is_table()) {
      read_table(key, *node.as_table());
    } else if (std::ranges::count_if(key.fields, &Field::required) > 1) {
      throw InvalidArgument(fmt::format("it is not a table; write it as [[{}]]", key.name));
    } else {
      const std::string word = word_of(node, key.type, key.placeholder);
      parse_words(key, {&word, 1}, origin());
    }
  }

  void read_table(const Key& key, const toml::table& table) {
    key.list.append(origin());
    for (const auto& [name, node] : in_written_order(table)) {
      line_ = name->source().begin.line;
      check_field(key, name->str());
    }
    for (const Field& field : key.fields) {
      const toml::node* const node = table.get(field.name);
      line_ = (node != nullptr ? *node : table).source().begin.line;
      if (node != nullptr) {
        field.parse(word_of(*node, field.type, field.placeholder));
      } else if (field.required) {
        throw InvalidArgument(fmt::format("the table lacks '{}'; add it", field.name));
      }
    }
  }

  void check_field(const Key& key, std::string_view name) const {
    std::vector<std::string_view> names(key.fields.size());
    std::ranges::transform(key.fields, names.begin(), &Field::name);
    if (std::ranges::count(names, name) != 0) {
      return;
    }
    if (key.explain_unknown_field) {
      key.explain_unknown_field(name);
    }
    if (keys_.find(name) != nullptr) {
      throw InvalidArgument(fmt::format(
          "'{}' is within the table, which takes only {}; move it above the first table", name,
          fmt::join(names, ", ")));
    }
    const std::optional<std::string_view> meant = nearest(name, names);
    throw InvalidArgument(
        meant ? fmt::format("unknown key '{}'; the nearest is '{}'", escaped(name), *meant)
              : fmt::format("unknown key '{}'; the table takes only {}", escaped(name),
                            fmt::join(names, ", ")));
  }

  /// Returns the value as the command line would give it. Only errors use `placeholder`.
  std::string word_of(const toml::node& node, ValueType type, std::string_view placeholder) const {
    if (type == ValueType::boolean) {
      if (!node.is_boolean()) {
        throw InvalidArgument("it is a switch; write true or false, without quotes");
      }
      return node.as_boolean()->get() ? "on" : "off";
    }
    if (node.is_integer()) {
      return relative_to_file(fmt::to_string(node.as_integer()->get()), type);
    }
    if (node.is_floating_point()) {
      return fmt::to_string(node.as_floating_point()->get());
    }
    if (node.is_string()) {
      const std::string& text = node.as_string()->get();
      if (text.find('\0') != std::string::npos) {
        throw InvalidArgument(fmt::format("'{}' has a NUL; leave it out", escaped(text)));
      }
      return relative_to_file(text, type);
    }
    if (node.is_array() && type == ValueType::comma_list) {
      std::vector<std::string> entries;
      for (const toml::node& entry : *node.as_array()) {
        entries.push_back(word_of(entry, ValueType::word, "entry"));
      }
      return fmt::to_string(fmt::join(entries, ","));
    }
    throw InvalidArgument(
        fmt::format("it has the wrong type; write one {}, as a number or in quotes", placeholder));
  }

  /// A relative path starts at the file's directory, wherever the daemon was started.
  std::string relative_to_file(const std::string& word, ValueType type) const {
    const bool is_socket_path = type == ValueType::socket_address && word.starts_with("unix:");
    const std::string prefix = is_socket_path ? "unix:" : "";
    if ((type != ValueType::path && !is_socket_path) || word == prefix) {
      return word;
    }
    return prefix +
           (std::filesystem::path(path_).parent_path() / word.substr(prefix.size())).string();
  }

  const std::string path_;
  Config config_;
  const Keys keys_{config_};
  /// An error names this line, which is the one being read.
  uint32_t line_ = 0;
};

}  // namespace

Config read_config_file(const std::string& path) { return FileReader(path).read(); }

}  // namespace rdmarpc::cmd
