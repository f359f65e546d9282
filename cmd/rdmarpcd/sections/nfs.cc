#include "cmd/rdmarpcd/sections/nfs.h"

#include <fmt/format.h>

#include "cmd/rdmarpcd/export_options.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

std::string print_export(const Export& entry) {
  return entry.options.path + (entry.options_text.empty() ? "" : "(" + entry.options_text + ")");
}

/// Throws if `name` is a top-level key, such as read-only, that was written inside an [[export]]
/// table. The usual error would advise moving it to the top level, where it affects every export.
void refuse_global_key_in_export(std::string_view name) {
  const char* const option = name == "allow"         ? "allow=CIDR"
                             : name == "deny"        ? "deny=HOSTS"
                             : name == "manage-gids" ? "manage_gids"
                             : name == "read-only"   ? R"(ro" or "rw)"
                             : name == "root-squash" ? R"(root_squash" or "no_root_squash)"
                                                     : nullptr;
  if (option != nullptr) {
    throw InvalidArgument(
        fmt::format("'{}' is a default for every export, and has no place in a table; for this "
                    "export alone, write options = \"{}\"",
                    name, option));
  }
}

Key export_key(Entries<Export>& exports) {
  const auto parse_path = [&exports](std::string_view word) {
    std::string path;
    Text::parse(word, path);
    exports.back().value = Export::parse(std::move(path));
  };
  const auto parse_options = [&exports](std::string_view word) {
    Export& entry = exports.back().value;
    entry = Export::parse(entry.options.path, word);
  };
  Key key = table_key("export", exports, "DIR",
                      {{"path", "DIR", ValueType::path, parse_path},
                       {"options", "LIST", ValueType::comma_list, parse_options, false}},
                      print_export, "Serve DIR over NFS");
  key.explain_unknown_field = refuse_global_key_in_export;
  return key;
}

Key export_with_key(Entries<Export>& exports) {
  Key key = export_key(exports);
  key.alias_of = std::exchange(key.name, "export-with");
  key.placeholder = "DIR OPTIONS";
  key.help = "Serve DIR with options like ro,allow=CIDR";
  key.parse = [parse = key.parse](Words words) {
    refuse_empty(words[1]);
    parse(words);
  };
  return key;
}

Key exports_file_key(Entries<std::string>& files) {
  Key key = unparsed_list_key("exports-file", files, "FILE", FilePath::print,
                              "Serve an exports(5) file, or a folder of them");
  key.type = ValueType::path;
  key.parse = [&files](Words words) { FilePath::parse(words[0], files.emplace_back().value); };
  return key;
}

}  // namespace

Export Export::parse(std::string directory, std::string_view options_text) {
  Export entry;
  entry.options.path = std::move(directory);
  entry.options_text = options_text;
  entry.with_flipped_defaults.read_only = true;
  entry.with_flipped_defaults.squash = fs::Squash::none;
  apply_export_options(options_text, entry.options);
  apply_export_options(options_text, entry.with_flipped_defaults);
  return entry;
}

Export Export::stated(fs::ExportOptions options) {
  std::string text = print_export_options(options);
  return {options, std::move(text), std::move(options)};
}

KeyGroup NfsSection::key_group() {
  return {"NFS",
          {
              live(export_key(exports)),
              export_with_key(exports),
              live(exports_file_key(exports_files)),
              live(setting("read-only", read_only, "Make exports read-only by default")),
              // The help of a switch that is on by default describes its --no- form.
              live(setting("root-squash", root_squash, "Trust root on clients by default")),
              live(setting("manage-gids", manage_groups, "Take callers' groups from this machine")),
              setting("state-dir", nfs.state_directory, FilePath{"DIR"},
                      "Where the handle key and lock records are kept"),
              live(setting("rpcbind", rpcbind,
                           "Do not register with rpcbind, and offer no NFSv3 locks")),
              setting("open-files", nfs.open_files, Number{},
                      "Descriptors kept open for each export; 0: all share a quarter of the limit"),
              setting("index-entries", nfs.index_entries, Number{.min = 1},
                      "Names in an export's index of handles"),
          }};
}

fs::ExportOptions NfsSection::with_defaults(const Export& entry) const {
  fs::ExportOptions options = entry.options;
  const auto fill = [&](auto& rights, const auto& with_flipped_defaults) {
    if (rights.read_only != with_flipped_defaults.read_only) {
      rights.read_only = read_only;
    }
    if (rights.squash != with_flipped_defaults.squash) {
      rights.squash = root_squash ? fs::Squash::root : fs::Squash::none;
    }
    rights.manage_groups = rights.manage_groups || manage_groups;
  };
  fill(options, entry.with_flipped_defaults);
  for (size_t index = 0; index < options.clients.size(); ++index) {
    fill(options.clients[index], entry.with_flipped_defaults.clients.at(index));
  }
  return options;
}

}  // namespace rdmarpc::cmd
