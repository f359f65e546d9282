#include "cmd/rdmarpcd/exports/table_options.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/log.h"
#include "cmd/common/setting.h"
#include "fs/exports/clients/host_names.h"
#include "fs/exports/handle.h"
#include "fs/paths.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

struct TableSwitch {
  std::string_view name;
  bool ExportsFileOptions::* member;
  bool value;
};

constexpr std::array table_switches{
    TableSwitch{"ro", &ExportsFileOptions::read_only, true},
    TableSwitch{"rw", &ExportsFileOptions::read_only, false},
    TableSwitch{"secure", &ExportsFileOptions::secure, true},
    TableSwitch{"insecure", &ExportsFileOptions::secure, false},
    TableSwitch{"root_squash", &ExportsFileOptions::root_squash, true},
    TableSwitch{"no_root_squash", &ExportsFileOptions::root_squash, false},
    TableSwitch{"all_squash", &ExportsFileOptions::all_squash, true},
    TableSwitch{"no_all_squash", &ExportsFileOptions::all_squash, false},
    TableSwitch{"crossmnt", &ExportsFileOptions::cross_mounts, true},
    TableSwitch{"nocrossmnt", &ExportsFileOptions::cross_mounts, false},
    TableSwitch{"hide", &ExportsFileOptions::hidden, true},
    TableSwitch{"nohide", &ExportsFileOptions::hidden, false},
    TableSwitch{"mountpoint", &ExportsFileOptions::mountpoint, true},
    TableSwitch{"mp", &ExportsFileOptions::mountpoint, true},
    // The kernel's server does not have these two.
    TableSwitch{"insecure_rdma", &ExportsFileOptions::insecure_rdma, true},
    TableSwitch{"delegations", &ExportsFileOptions::delegations, true},
};

/// These options are accepted and ignored. Each either asks for what this server always does, such
/// as `sync`, or permits something that it never does, such as `async`.
constexpr auto options_without_effect = std::to_array<std::string_view>(
    {"sync", "async", "wdelay", "no_wdelay", "subtree_check", "no_subtree_check", "acl", "no_acl",
     "secure_locks", "auth_nlm", "insecure_locks", "no_auth_nlm", "pnfs", "no_pnfs",
     "security_label", "replicas="});

struct RefusedOption {
  std::string_view name;
  std::string_view cause;
};

constexpr std::array refused_options{
    RefusedOption{"nordirplus", "READDIRPLUS is always served; make it a mount option instead"},
    RefusedOption{"refer=", "referrals are not offered; have clients mount the other server"},
    RefusedOption{"squash_uids=", "only root or everyone can be squashed; leave it out"},
    RefusedOption{"squash_gids=", "only root or everyone can be squashed; leave it out"},
};

[[noreturn]] void cannot_honour(std::string_view word, std::string_view cause) {
  throw InvalidArgument(fmt::format("'{}' cannot be honoured: {}", escaped(word), cause));
}

[[noreturn]] void unknown_table_option(std::string_view word) {
  std::vector<std::string_view> names{"anonuid=", "anongid=", "fsid=", "sec="};
  std::ranges::transform(table_switches, std::back_inserter(names), &TableSwitch::name);
  std::ranges::copy(options_without_effect, std::back_inserter(names));
  throw InvalidArgument(fmt::format("'{}' is not an option{}; see exports(5)", escaped(word),
                                    nearest_clause(word, names)));
}

// Old exports(5) files give the id of the user `nobody` as -2, so negative ids are accepted. The id
// -1 (UINT32_MAX) is refused: to the kernel it means "keep the current id", so the call would run
// as root.
uint32_t parse_anonymous_id(std::string_view word, std::string_view value) try {
  const bool is_negative = value.starts_with('-');
  const auto number =
      static_cast<uint32_t>(is_negative ? parse_number(value.substr(1), 2, INT32_MAX)
                                        : parse_number(value, 0, UINT32_MAX - 1));
  return is_negative ? 0U - number : number;
} catch (const InvalidArgument&) {
  throw InvalidArgument(
      fmt::format("'{}' has no usable id; write a number like 65534", escaped(word)));
}

void set_table_fsid(ExportsFileOptions& options, std::string_view value) {
  std::string digits;
  std::ranges::copy_if(value, std::back_inserter(digits),
                       [](unsigned char c) { return std::isxdigit(c) != 0; });
  if (digits.size() == 32) {
    // File handles contain the result, so this formula must never change.
    options.fsid_of_uuid = fs::export_id_for("uuid:" + fs::in_lower_case(digits));
    return;
  }
  try {
    options.fsid_number = value == "root" ? 0 : parse_number(value, 0, UINT64_MAX);
  } catch (const InvalidArgument&) {
    throw InvalidArgument(
        fmt::format("'fsid={}' is not an id; write a number, root, or a UUID of 32 hex digits",
                    escaped(value)));
  }
}

// The list is not stored, since every export serves calls with AUTH_NONE too.
void check_flavours(std::string_view word, std::string_view value) {
  const std::vector<std::string_view> flavours = split(value, ':');
  const auto is_sys = [](std::string_view name) { return name == "sys" || name == "unix"; };
  const auto is_served = [&](std::string_view name) {
    return is_sys(name) || name == "none" || name == "null";
  };
  if (!std::ranges::all_of(flavours, is_served) || std::ranges::none_of(flavours, is_sys)) {
    cannot_honour(word, "only AUTH_SYS is offered; write sec=sys, if its hosts can be trusted");
  }
}

void apply_table_option(ExportsFileOptions& options, std::string_view word,
                        const std::string& path) {
  const size_t equals = word.find('=');
  const std::string_view name = equals == word.npos ? word : word.substr(0, equals + 1);
  const std::string_view value = word.substr(name.size());
  const auto* const toggle = std::ranges::find(table_switches, name, &TableSwitch::name);
  const auto* const refused = std::ranges::find(refused_options, name, &RefusedOption::name);
  if (toggle != table_switches.end()) {
    options.*toggle->member = toggle->value;
  } else if (refused != refused_options.end()) {
    cannot_honour(word, refused->cause);
  } else if (name == "anonuid=") {
    options.anonymous_uid = parse_anonymous_id(word, value);
  } else if (name == "anongid=") {
    options.anonymous_gid = parse_anonymous_id(word, value);
  } else if (name == "fsid=") {
    set_table_fsid(options, value);
  } else if (name == "sec=") {
    check_flavours(word, value);
  } else if (name == "xprtsec=") {
    if (value != "none") {
      cannot_honour(word, "TLS is not offered; leave it out, if the network can be trusted");
    }
  } else if (name == "mountpoint=" || name == "mp=") {
    if (!value.empty() && fs::names_in_path(value) != fs::names_in_path(path)) {
      cannot_honour(word, "only the export's own directory can be awaited; leave it out");
    }
    options.mountpoint = true;
  } else if (std::ranges::count(options_without_effect, name) == 0) {
    unknown_table_option(word);
  }
}

}  // namespace

void ExportsFileOptions::apply(std::string_view list, const std::string& path) {
  for (const std::string_view word : split(list, ',')) {
    if (!word.empty()) {
      apply_table_option(*this, word, path);
    }
  }
}

fs::ClientRule ExportsFileOptions::rule_for(std::string hosts) const {
  const fs::Squash whom = root_squash ? fs::Squash::root : fs::Squash::none;
  return {.hosts = std::move(hosts),
          .read_only = read_only,
          .squash = all_squash ? fs::Squash::all : whom,
          .anonymous_uid = anonymous_uid,
          .anonymous_gid = anonymous_gid,
          .secure = secure,
          .cross_mounts = cross_mounts,
          .hidden = hidden,
          .insecure_rdma = insecure_rdma};
}

}  // namespace rdmarpc::cmd
