#include "cmd/rdmarpcd/version4_path.h"

#include <algorithm>

#include "base/address.h"
#include "base/log.h"
#include "cmd/rdmarpcd/config/reach.h"
#include "fs/exports/clients/client_table.h"
#include "fs/paths.h"

namespace rdmarpc::cmd {
namespace {

using fs::HostPattern;

bool surely_includes(const HostPattern& outer, const HostPattern& inner) {
  return outer.kind() == HostPattern::Kind::anyone || outer.text() == inner.text() ||
         (outer.network() && inner.network() && covers(*outer.network(), *inner.network()));
}

bool may_overlap(const HostPattern& first, const HostPattern& second) {
  return !first.network() || !second.network() || surely_includes(first, second) ||
         surely_includes(second, first);
}

/// The clients of one export that can reach one address. No name is looked up.
class Audience {
 public:
  Audience(const fs::ExportOptions& exported, const Address& server)
      : server_(server), denied_(exported.deny) {
    for (const fs::ClientRule& rule : fs::rules_in_order(exported)) {
      if (HostPattern hosts = HostPattern::parse(rule.hosts); may_reach(hosts)) {
        hosts_.push_back(std::move(hosts));
      }
    }
  }

  /// Tells whether any rule of `exported` for which `counts` returns true may apply to one of these
  /// clients.
  bool may_match_rule_of(const fs::ExportOptions& exported,
                         bool (*counts)(const fs::ClientRule&)) const {
    return std::ranges::any_of(fs::rules_in_order(exported), [&](const fs::ClientRule& rule) {
      return counts(rule) && may_include(rule.hosts);
    });
  }

  bool is_wholly_admitted_by(const fs::ExportOptions& exported) const {
    const std::vector<fs::ClientRule> rules = fs::rules_in_order(exported);
    const auto has_rule = [&](const HostPattern& hosts) {
      return std::ranges::any_of(rules, [&](const fs::ClientRule& rule) {
        return surely_includes(HostPattern::parse(rule.hosts), hosts);
      });
    };
    const auto shuts_out = [&](const std::string& hosts) {
      return std::ranges::count(denied_, hosts) == 0 && may_include(hosts);
    };
    return std::ranges::all_of(hosts_, has_rule) && std::ranges::none_of(exported.deny, shuts_out);
  }

 private:
  bool may_reach(const HostPattern& hosts) const {
    const std::optional<Network>& network = hosts.network();
    return !network || can_reach({&*network, 1}, server_);
  }

  bool may_include(const std::string& text) const {
    const HostPattern hosts = HostPattern::parse(text);
    return may_reach(hosts) && std::ranges::any_of(hosts_, std::bind_front(may_overlap, hosts));
  }

  Address server_;
  std::vector<HostPattern> hosts_;
  std::vector<std::string> denied_;
};

/// Linux connects over RDMA from a port that is not reserved, so only a local socket's owner shows
/// who is calling.
bool shows_caller(const TransportTraits& traits, const Address& server) {
  return !traits.is_rdma || (traits.uses_tcp_sockets && server.is_loopback());
}

bool needs_proof_on_rdma(const fs::ClientRule& rule) {
  const bool is_believed = rule.secure == false || rule.insecure_rdma;
  return !is_believed && (rule.is_secure() || rule.squash != fs::Squash::all);
}

bool holds(const std::string& top, const std::string& path) {
  return top == path || fs::path_below(top, path);
}

}  // namespace

Version4Path version4_path(const fs::ExportOptions& wanted,
                           const std::vector<fs::ExportOptions>& exports,
                           const TransportTraits& traits, const Address& server) {
  const Audience audience(wanted, server);
  std::string top = "/";
  const auto root =
      std::ranges::find(exports, std::optional<uint64_t>(0), &fs::ExportOptions::fsid);
  if (root != exports.end() &&
      audience.may_match_rule_of(*root, [](const auto&) { return true; })) {
    top = root->path;
    if (!holds(top, wanted.path)) {
      return {.obstacle = fmt::format(
                  "its paths start at {}, which has fsid=0; give that export another fsid",
                  escaped(top))};
    }
    if (top != "/" && top != wanted.path && !audience.is_wholly_admitted_by(*root)) {
      return {.obstacle = fmt::format("its paths start at {}, which has fsid=0, for only some of "
                                      "the clients; admit them all there",
                                      escaped(top))};
    }
  }
  // A client passes through each export on the way, under that export's rules.
  for (const fs::ExportOptions& passed : exports) {
    if (!shows_caller(traits, server) && holds(top, passed.path) &&
        holds(passed.path, wanted.path) &&
        audience.may_match_rule_of(passed, needs_proof_on_rdma)) {
      return {.obstacle = fmt::format("it cannot show which user is calling; if every user of the "
                                      "clients is trusted, export {} with insecure_rdma",
                                      escaped(passed.path))};
    }
  }
  return {.path = fmt::format("/{}", fs::path_below(top, wanted.path).value_or(""))};
}

}  // namespace rdmarpc::cmd
