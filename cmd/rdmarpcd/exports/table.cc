#include "cmd/rdmarpcd/exports/table.h"

#include "base/log.h"
#include "fs/exports/clients/host_pattern.h"
#include "fs/paths.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {

std::string ExportsTable::place() const { return fmt::format("{}:{}", file_, line_); }

void ExportsTable::add(const std::string& file, std::string_view text) {
  file_ = file;
  TableWords reader(text);
  const auto next_entry = [&] {
    try {
      return reader.next_entry();
    } catch (const InvalidArgument&) {
      line_ = reader.line();
      throw;
    }
  };
  try {
    for (std::vector<TableWord> words = next_entry(); !words.empty(); words = next_entry()) {
      add_entry(words);
    }
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(fmt::format("{}: {}", escaped(place()), error.what()));
  }
}

void ExportsTable::add_entry(const std::vector<TableWord>& words) {
  line_ = words[0].line;
  const size_t index = index_for(words[0].text);
  ExportsFileOptions defaults;
  bool has_client = false;
  for (size_t next = 1; next < words.size(); ++next) {
    const std::string_view word = words[next].text;
    line_ = words[next].line;
    if (!word.starts_with('-')) {
      add_client(index, word, defaults);
      has_client = true;
    } else if (has_client && next + 1 == words.size()) {
      // exportfs(8) would export to every host.
      throw InvalidArgument(fmt::format(
          "no client follows the defaults '{}'; put them before the clients", escaped(word)));
    } else {
      defaults.apply(word.substr(1), exports_[index].value.path);
    }
  }
  if (!has_client) {
    add_client(index, "", defaults);
  }
}

size_t ExportsTable::index_for(const std::string& written) {
  if (!written.starts_with('/')) {
    throw InvalidArgument(fmt::format(
        "'{}' is not an absolute path; start an entry with one, or end the line before with a "
        "backslash",
        escaped(written)));
  }
  std::string path;
  for (const std::string& name : fs::names_in_path(written)) {
    path += "/" + name;
  }
  const auto [found, is_new] = index_by_path_.emplace(path.empty() ? "/" : path, exports_.size());
  if (is_new) {
    exports_.push_back({{.path = found->first, .read_only = true}, {Origin::Kind::file, place()}});
    patterns_.emplace_back();
  }
  return found->second;
}

void ExportsTable::add_client(size_t index, std::string_view word, ExportsFileOptions options) {
  fs::ExportOptions& exported = exports_[index].value;
  const std::string_view hosts = word.substr(0, word.find('('));
  if (hosts.size() < word.size()) {
    if (word.find(')') != word.size() - 1) {
      throw InvalidArgument(fmt::format(
          "'{}' does not end with its options; write HOST(OPTION,OPTION), without spaces",
          escaped(word)));
    }
    options.apply(word.substr(hosts.size() + 1, word.size() - hosts.size() - 2), exported.path);
  }
  if (hosts.empty()) {
    warnings_.push_back(fmt::format(
        "{}: {} is exported to every host, since {}; write * if that is meant", place(),
        exported.path,
        word.empty() ? "no client is named" : fmt::format("no name stands right before {}", word)));
  }
  const std::string pattern = fs::HostPattern::parse(hosts.empty() ? "*" : hosts).text();
  if (!patterns_[index].insert(pattern).second) {
    warnings_.push_back(fmt::format("{}: {} is exported to {} already, and only that entry counts",
                                    place(), exported.path, pattern));
    return;
  }
  if (options.fsid() && exported.fsid && options.fsid() != exported.fsid) {
    throw InvalidArgument(fmt::format("{} has another fsid for an earlier client; give it just one",
                                      escaped(exported.path)));
  }
  exported.fsid = exported.fsid ? exported.fsid : options.fsid();
  exported.mountpoint = exported.mountpoint || options.mountpoint;
  exported.delegations = exported.delegations || options.delegations;
  // Every client has its own rule, so the export's flag only decides whether mount commands say
  // "ro".
  exported.read_only = exported.read_only && options.read_only;
  exported.clients.push_back(options.rule_for(pattern));
}

}  // namespace rdmarpc::cmd
