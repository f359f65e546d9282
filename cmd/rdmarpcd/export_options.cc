#include "cmd/rdmarpcd/export_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "cmd/common/setting.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

using fs::BackendKind;
using fs::ExportOptions;
using fs::Squash;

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
    Keyword{"ro", set<&ExportOptions::read_only, true>},
    Keyword{"rw", set<&ExportOptions::read_only, false>},
    Keyword{"root_squash", set_root_squash},
    Keyword{"no_root_squash", set<&ExportOptions::squash, Squash::none>},
    Keyword{"all_squash", set<&ExportOptions::squash, Squash::all>},
    Keyword{"anonuid=", set_id<&ExportOptions::anonymous_uid>},
    Keyword{"anongid=", set_id<&ExportOptions::anonymous_gid>},
    Keyword{"secure", set<&ExportOptions::secure, true>},
    Keyword{"insecure", set<&ExportOptions::secure, false>},
    Keyword{"mountpoint", set<&ExportOptions::mountpoint, true>},
    Keyword{"fsid=", set_fsid},
    Keyword{"manage_gids", set<&ExportOptions::manage_groups, true>},
    Keyword{"force_index", set<&ExportOptions::force_index, true>},
    Keyword{"backend=", set_backend},
    Keyword{"size=", set_size},
};

constexpr std::array<std::pair<std::string_view, std::string_view>, 4> opposites{{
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
    return first != second && name_in(first) != "allow=";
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

}  // namespace

void apply_export_options(std::string_view text, ExportOptions& options) {
  if (text.empty()) {
    return;
  }
  // The last word of each name stands for all of them, since they agree.
  std::array<std::string_view, keywords.size()> earlier{};
  for (const std::string_view word : split(text, ',')) {
    const auto* const keyword = std::ranges::find(keywords, name_in(word), &Keyword::name);
    if (keyword == keywords.end()) {
      unknown(word);
    }
    keyword->apply(options, word.substr(keyword->name.size()));
    for (const std::string_view other : earlier) {
      if (contradict(other, word)) {
        throw InvalidArgument(fmt::format(
            "'{}' contradicts '{}'; leave one out, since each option holds for every client of the "
            "export",
            escaped(word), escaped(other)));
      }
    }
    earlier.at(keyword - keywords.begin()) = word;
  }
}

std::string print_export_options(const ExportOptions& options) {
  std::string text = options.read_only ? "ro" : "rw";
  const auto add_if = [&](bool present, std::string_view word) {
    if (present) {
      text += fmt::format(",{}", word);
    }
  };
  const auto add_number = [&](std::string_view name, const auto& number) {
    add_if(number.has_value(), fmt::format("{}={}", name, number.value_or(0)));
  };
  // An option that has no effect in this process, or beside the others, is left out.
  const bool as_callers = fs::acts_as_callers();
  const bool ids_count = options.squash != Squash::all;
  add_if(options.squash == Squash::root && as_callers, "root_squash");
  add_if(options.squash == Squash::none, "no_root_squash");
  add_if(options.squash == Squash::all, "all_squash");
  if (as_callers) {
    add_number("anonuid", options.anonymous_uid);
    add_number("anongid", options.anonymous_gid);
  }
  add_if(options.is_secure(), "secure");
  add_if(options.secure == false && (as_callers || ids_count), "insecure");
  add_if(options.mountpoint, "mountpoint");
  add_number("fsid", options.fsid);
  add_if(options.manage_groups && ids_count, "manage_gids");
  add_if(options.force_index && as_callers, "force_index");
  add_if(options.backend == BackendKind::memory, "backend=memory");
  add_if(options.size.has_value(), "size=" + print_size(options.size.value_or(0)));
  for (const Network& network : options.allow) {
    text += ",allow=" + network.to_string();
  }
  return text;
}

}  // namespace rdmarpc::cmd
