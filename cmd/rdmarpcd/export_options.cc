#include "cmd/rdmarpcd/export_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "cmd/common/setting.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

using nfs3::ExportOptions;
using nfs3::Squash;

struct Keyword {
  /// It ends in "=" if a value follows.
  std::string_view name;
  void (*apply)(ExportOptions& options, std::string_view value);
};

template <auto Member, auto Value>
void set(ExportOptions& options, std::string_view /*value*/) {
  options.*Member = Value;
}

// An id of all ones tells the kernel to keep the one that the thread has, which is root's.
template <auto Member>
void set_id(ExportOptions& options, std::string_view value) {
  options.*Member = static_cast<uint32_t>(parse_number(value, 0, UINT32_MAX - 1));
}

// As in exports(5), all_squash holds wherever it stands among these.
template <Squash Value>
void set_root_squash(ExportOptions& options, std::string_view /*value*/) {
  if (options.squash != Squash::all) {
    options.squash = Value;
  }
}

void set_fsid(ExportOptions& options, std::string_view value) {
  options.fsid = parse_number(value, 0, UINT64_MAX);
}

void add_network(ExportOptions& options, std::string_view value) {
  options.allow.push_back(Network::parse(value));
}

constexpr std::array keywords{
    Keyword{"allow=", add_network},
    Keyword{"ro", set<&ExportOptions::read_only, true>},
    Keyword{"rw", set<&ExportOptions::read_only, false>},
    Keyword{"root_squash", set_root_squash<Squash::root>},
    Keyword{"no_root_squash", set_root_squash<Squash::none>},
    Keyword{"all_squash", set<&ExportOptions::squash, Squash::all>},
    Keyword{"anonuid=", set_id<&ExportOptions::anonymous_uid>},
    Keyword{"anongid=", set_id<&ExportOptions::anonymous_gid>},
    Keyword{"secure", set<&ExportOptions::secure, true>},
    Keyword{"insecure", set<&ExportOptions::secure, false>},
    Keyword{"mountpoint", set<&ExportOptions::mountpoint, true>},
    Keyword{"fsid=", set_fsid},
    Keyword{"manage_gids", set<&ExportOptions::manage_groups, true>},
    Keyword{"force_index", set<&ExportOptions::force_index, true>},
};

[[noreturn]] void unknown(std::string_view word) {
  std::vector<std::string_view> names(keywords.size());
  std::ranges::transform(keywords, names.begin(), &Keyword::name);
  throw InvalidArgument(fmt::format(
      "'{}' is not an export option, and '{}' is nearest; join these with commas: {}",
      escaped(word), nearest(word.substr(0, word.find('=')), names), fmt::join(names, " ")));
}

}  // namespace

void apply_export_options(std::string_view text, ExportOptions& options) {
  if (text.empty()) {
    return;
  }
  for (const std::string_view word : split(text, ',')) {
    const size_t equals = word.find('=');
    const std::string_view name = equals == word.npos ? word : word.substr(0, equals + 1);
    const auto* const keyword = std::ranges::find(keywords, name, &Keyword::name);
    if (keyword == keywords.end()) {
      unknown(word);
    }
    keyword->apply(options, word.substr(name.size()));
  }
}

std::string print_export_options(const ExportOptions& options) {
  const ExportOptions preset;
  std::string text = options.read_only ? "ro" : "rw";
  const auto add_if = [&](bool present, std::string_view word) {
    if (present) {
      text += fmt::format(",{}", word);
    }
  };
  add_if(options.squash == Squash::root, "root_squash");
  add_if(options.squash == Squash::none, "no_root_squash");
  add_if(options.squash == Squash::all, "all_squash");
  add_if(options.anonymous_uid != preset.anonymous_uid,
         fmt::format("anonuid={}", options.anonymous_uid));
  add_if(options.anonymous_gid != preset.anonymous_gid,
         fmt::format("anongid={}", options.anonymous_gid));
  add_if(options.secure, "secure");
  add_if(options.mountpoint, "mountpoint");
  add_if(options.fsid.has_value(), fmt::format("fsid={}", options.fsid.value_or(0)));
  add_if(options.manage_groups, "manage_gids");
  add_if(options.force_index, "force_index");
  for (const Network& network : options.allow) {
    text += ",allow=" + network.to_string();
  }
  return text;
}

}  // namespace rdmarpc::cmd
