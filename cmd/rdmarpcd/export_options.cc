#include "cmd/rdmarpcd/export_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/log.h"
#include "cmd/common/setting.h"
#include "fs/exports/clients/client_table.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

using fs::BackendKind;
using fs::ExportOptions;
using fs::Squash;

struct Keyword {
  /// The name ends in "=" if a value follows.
  std::string_view name;
  void (*apply)(ExportOptions& options, std::string_view value);
  /// Says whether the option may differ between the clients of one export.
  bool is_for_clients = false;
};

template <auto Member, auto Value>
void set(ExportOptions& options, std::string_view /*value*/) {
  options.*Member = Value;
}

// UINT32_MAX is refused. To the kernel it means "keep the thread's current id", so the call would
// run as root.
template <auto Member>
void set_id(ExportOptions& options, std::string_view value) {
  options.*Member = static_cast<uint32_t>(parse_number(value, 0, UINT32_MAX - 1));
}

// With all_squash, root is squashed already.
void set_root_squash(ExportOptions& options, std::string_view /*value*/) {
  if (options.squash != Squash::all) {
    options.squash = Squash::root;
  }
}

void set_fsid(ExportOptions& options, std::string_view value) {
  options.fsid = parse_number(value, 0, UINT64_MAX);
}

void add_network(ExportOptions& options, std::string_view value) {
  options.allow.push_back(Network::parse(value));
}

void add_denied(ExportOptions& options, std::string_view value) {
  options.deny.push_back(fs::HostPattern::parse(value).text());
}

void add_client(ExportOptions& options, std::string_view value);

void set_backend(ExportOptions& options, std::string_view value) {
  if (value != "posix" && value != "memory") {
    throw InvalidArgument(fmt::format(
        "'{}' is not a back end; write backend=posix or backend=memory", escaped(value)));
  }
  options.backend = value == "memory" ? BackendKind::memory : BackendKind::posix;
}

void set_size(ExportOptions& options, std::string_view value) {
  options.size = parse_size(value, uint64_t{1} << 50);
}

constexpr std::array keywords{
    Keyword{"allow=", add_network},
    Keyword{"client=", add_client},
    Keyword{"deny=", add_denied},
    Keyword{"ro", set<&ExportOptions::read_only, true>, true},
    Keyword{"rw", set<&ExportOptions::read_only, false>, true},
    Keyword{"root_squash", set_root_squash, true},
    Keyword{"no_root_squash", set<&ExportOptions::squash, Squash::none>, true},
    Keyword{"all_squash", set<&ExportOptions::squash, Squash::all>, true},
    Keyword{"anonuid=", set_id<&ExportOptions::anonymous_uid>, true},
    Keyword{"anongid=", set_id<&ExportOptions::anonymous_gid>, true},
    Keyword{"secure", set<&ExportOptions::secure, true>, true},
    Keyword{"insecure", set<&ExportOptions::secure, false>, true},
    Keyword{"insecure_rdma", set<&ExportOptions::insecure_rdma, true>, true},
    Keyword{"delegations", set<&ExportOptions::delegations, true>},
    Keyword{"crossmnt", set<&ExportOptions::cross_mounts, true>, true},
    Keyword{"nocrossmnt", set<&ExportOptions::cross_mounts, false>, true},
    Keyword{"hide", set<&ExportOptions::hidden, true>, true},
    Keyword{"nohide", set<&ExportOptions::hidden, false>, true},
    Keyword{"mountpoint", set<&ExportOptions::mountpoint, true>},
    Keyword{"fsid=", set_fsid},
    Keyword{"manage_gids", set<&ExportOptions::manage_groups, true>, true},
    Keyword{"force_index", set<&ExportOptions::force_index, true>},
    Keyword{"backend=", set_backend},
    Keyword{"size=", set_size},
};

constexpr std::array<std::pair<std::string_view, std::string_view>, 6> opposites{{
    {"crossmnt", "nocrossmnt"},
    {"hide", "nohide"},
    {"ro", "rw"},
    {"secure", "insecure"},
    {"root_squash", "no_root_squash"},
    {"all_squash", "no_root_squash"},
}};

std::string_view name_in(std::string_view word) {
  const size_t equals = word.find('=');
  return equals == word.npos ? word : word.substr(0, equals + 1);
}

bool contradict(std::string_view first, std::string_view second) {
  if (name_in(first) == name_in(second)) {
    const std::string_view name = name_in(first);
    return first != second && name != "allow=" && name != "client=" && name != "deny=";
  }
  return std::ranges::count(opposites, std::pair(first, second)) != 0 ||
         std::ranges::count(opposites, std::pair(second, first)) != 0;
}

[[noreturn]] void unknown(std::string_view word) {
  std::vector<std::string_view> names(keywords.size());
  std::ranges::transform(keywords, names.begin(), &Keyword::name);
  throw InvalidArgument(fmt::format("'{}' is not an export option{}; join these with commas: {}",
                                    escaped(word), nearest_clause(word, names),
                                    fmt::join(names, " ")));
}

/// Splits at the commas that are not in parentheses.
std::vector<std::string_view> option_words(std::string_view text) {
  std::vector<std::string_view> words;
  size_t start = 0;
  bool is_enclosed = false;
  for (size_t index = 0; !text.empty() && index <= text.size(); ++index) {
    if (index == text.size() || (text[index] == ',' && !is_enclosed)) {
      words.push_back(text.substr(start, index - start));
      start = index + 1;
    } else if (text[index] == '(' || text[index] == ')') {
      is_enclosed = text[index] == '(';
    }
  }
  return words;
}

void apply_words(std::span<const std::string_view> words, ExportOptions& options) {
  // Only the last word for each keyword is kept, since earlier ones agree with it.
  std::array<std::string_view, keywords.size()> earlier{};
  for (const std::string_view word : words) {
    const auto* const keyword = std::ranges::find(keywords, name_in(word), &Keyword::name);
    if (keyword == keywords.end()) {
      unknown(word);
    }
    keyword->apply(options, word.substr(keyword->name.size()));
    for (const std::string_view other : earlier) {
      if (contradict(other, word)) {
        throw InvalidArgument(fmt::format(
            "'{}' contradicts '{}'; leave one out, or give some hosts options of their own with "
            "client=HOSTS(OPTIONS)",
            escaped(word), escaped(other)));
      }
    }
    earlier.at(keyword - keywords.begin()) = word;
  }
}

void add_client(ExportOptions& options, std::string_view value) {
  const std::string_view hosts = value.substr(0, value.find('('));
  std::string_view list = value.substr(hosts.size());
  if (!list.empty() && list.find(')') != list.size() - 1) {
    throw InvalidArgument(fmt::format(
        "'client={}' does not end with its options; write client=HOSTS(OPTIONS)", escaped(value)));
  }
  list = list.empty() ? list : list.substr(1, list.size() - 2);
  const std::vector<std::string_view> words = option_words(list);
  for (const std::string_view word : words) {
    const auto* const keyword = std::ranges::find(keywords, name_in(word), &Keyword::name);
    if (keyword != keywords.end() && !keyword->is_for_clients) {
      throw InvalidArgument(fmt::format(
          "'{}' is for the whole export; move it out of the parentheses", escaped(word)));
    }
  }
  // The client's own root_squash takes the place of the export's all_squash.
  const bool states_root_squash = std::ranges::count(words, "root_squash") != 0;
  ExportOptions own{.path = {},
                    .read_only = options.read_only,
                    .squash = states_root_squash ? Squash::root : options.squash,
                    .anonymous_uid = options.anonymous_uid,
                    .anonymous_gid = options.anonymous_gid,
                    .secure = options.secure,
                    .manage_groups = options.manage_groups,
                    .cross_mounts = options.cross_mounts,
                    .hidden = options.hidden,
                    .insecure_rdma = options.insecure_rdma};
  apply_words(words, own);
  options.clients.push_back(own.rule_for(fs::HostPattern::parse(hosts).text()));
}

/// Joins options with commas.
struct OptionList {
  void add_if(bool present, std::string_view word) {
    if (present) {
      text += fmt::format("{}{}", text.empty() ? "" : ",", word);
    }
  }

  void add_number(std::string_view name, const auto& number) {
    add_if(number.has_value(), fmt::format("{}={}", name, number.value_or(0)));
  }

  // An option that has no effect in this process, or beside the others, is left out.

  void add_rights(const fs::ClientRule& rule) {
    const bool as_callers = fs::acts_as_callers();
    add_if(true, rule.read_only ? "ro" : "rw");
    add_if(rule.squash == Squash::root && as_callers, "root_squash");
    add_if(rule.squash == Squash::none, "no_root_squash");
    add_if(rule.squash == Squash::all, "all_squash");
    if (as_callers) {
      add_number("anonuid", rule.anonymous_uid);
      add_number("anongid", rule.anonymous_gid);
    }
    add_if(rule.is_secure(), "secure");
    add_if(rule.secure == false && (as_callers || rule.squash != Squash::all), "insecure");
    add_if(rule.insecure_rdma, "insecure_rdma");
    add_if(rule.cross_mounts, "crossmnt");
    add_if(rule.hidden, "hide");
  }

  void add_groups(const fs::ClientRule& rule) {
    add_if(rule.manage_groups && rule.squash != Squash::all, "manage_gids");
  }

  void add_mountpoint_and_fsid(const ExportOptions& options) {
    add_if(options.mountpoint, "mountpoint");
    add_number("fsid", options.fsid);
  }

  void add_backend(const ExportOptions& options) {
    add_if(options.force_index && fs::acts_as_callers(), "force_index");
    add_if(options.backend == BackendKind::memory, "backend=memory");
    add_if(options.size.has_value(), "size=" + print_size(options.size.value_or(0)));
  }

  std::string text;
};

std::string print_client_options(const fs::ClientRule& rule) {
  OptionList list;
  list.add_rights(rule);
  list.add_groups(rule);
  return list.text;
}

}  // namespace

void apply_export_options(std::string_view text, ExportOptions& options) {
  // A client's options start from the export's, wherever those appear in the text.
  std::vector<std::string_view> words;
  std::vector<std::string_view> clients;
  for (const std::string_view word : option_words(text)) {
    (name_in(word) == "client=" ? clients : words).push_back(word);
  }
  words.insert(words.end(), clients.begin(), clients.end());
  apply_words(words, options);
  std::set<std::string_view> seen;
  for (const fs::ClientRule& rule : options.clients) {
    if (!seen.insert(rule.hosts).second) {
      throw InvalidArgument(fmt::format("client={} is given twice; leave one out", rule.hosts));
    }
  }
}

std::string print_export_options(const ExportOptions& options) {
  const bool export_wide_rule_applies = !options.allow.empty() || options.clients.empty();
  const fs::ClientRule own = options.rule_for({});
  OptionList list;
  if (export_wide_rule_applies) {
    list.add_rights(own);
  }
  list.add_mountpoint_and_fsid(options);
  if (export_wide_rule_applies) {
    list.add_groups(own);
  }
  list.add_backend(options);
  list.add_if(options.delegations, "delegations");
  for (const Network& network : options.allow) {
    list.add_if(true, "allow=" + network.to_string());
  }
  for (const fs::ClientRule& rule : options.clients) {
    list.add_if(true, fmt::format("client={}({})", rule.hosts, print_client_options(rule)));
  }
  for (const std::string& hosts : options.deny) {
    list.add_if(true, "deny=" + hosts);
  }
  return list.text;
}

std::string print_export_rules(const ExportOptions& options) {
  OptionList storage;
  storage.add_mountpoint_and_fsid(options);
  storage.add_backend(options);
  storage.add_if(options.delegations, "delegations");
  std::string text = escaped(options.path);
  text += storage.text.empty() ? "\n" : fmt::format(" ({})\n", storage.text);
  for (const std::string& hosts : options.deny) {
    text += fmt::format("  {:20} denied\n", hosts);
  }
  for (const fs::ClientRule& rule : fs::rules_in_order(options)) {
    text += fmt::format("  {:20} {}\n", rule.hosts, print_client_options(rule));
  }
  return text;
}

std::string keep_storage_options(std::string_view text, const ExportOptions& earlier) {
  OptionList storage;
  storage.add_mountpoint_and_fsid(earlier);
  storage.add_backend(earlier);
  storage.add_if(earlier.force_index && !fs::acts_as_callers(), "force_index");
  const std::vector<std::string_view> given = option_words(text);
  OptionList list{std::string(text)};
  for (const std::string_view word : option_words(storage.text)) {
    list.add_if(std::ranges::count(given, name_in(word), name_in) == 0, word);
  }
  return list.text;
}

std::vector<Network> every_network() {
  return {Network::parse("0.0.0.0/0"), Network::parse("::/0")};
}

std::vector<Network> networks_of(const ExportOptions& options) {
  std::vector<Network> networks = options.allow;
  for (const fs::ClientRule& rule : options.clients) {
    const std::optional<Network> network = fs::HostPattern::parse(rule.hosts).network();
    if (!network) {
      return every_network();
    }
    networks.push_back(*network);
  }
  return networks;
}

}  // namespace rdmarpc::cmd
