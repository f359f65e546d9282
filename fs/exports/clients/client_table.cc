#include "fs/exports/clients/client_table.h"

#include <algorithm>
#include <functional>
#include <mutex>

namespace rdmarpc::fs {
namespace {

constexpr size_t max_entries_without_cache = 8;
constexpr std::chrono::seconds verdict_lifetime{1};

bool grant_the_same(const ClientRule* first, const ClientRule* second) {
  if (first == nullptr || second == nullptr) {
    return first == second;
  }
  ClientRule renamed = *first;
  renamed.hosts = second->hosts;
  return renamed == *second;
}

/// Whether `other` lets a client do anything that `rule` does not. A null rule allows nothing.
bool grants_less(const ClientRule* rule, const ClientRule* other) {
  if (rule == nullptr || other == nullptr) {
    return other != nullptr;
  }
  const bool squashes_more = rule->squash != other->squash &&
                             (rule->squash == Squash::all || other->squash == Squash::none);
  return squashes_more || (rule->read_only && !other->read_only) ||
         (rule->secure != other->secure && rule->secure != false) ||
         (!rule->insecure_rdma && other->insecure_rdma) ||
         (!rule->cross_mounts && other->cross_mounts) || (rule->hidden && !other->hidden) ||
         rule->anonymous_uid != other->anonymous_uid ||
         rule->anonymous_gid != other->anonymous_gid || rule->manage_groups != other->manage_groups;
}

}  // namespace

std::vector<ClientRule> rules_in_order(const ExportOptions& options) {
  std::multimap<HostPattern::Kind, ClientRule> by_kind;
  const auto add = [&](const ClientRule& rule) {
    by_kind.emplace(HostPattern::parse(rule.hosts).kind(), rule);
  };
  std::ranges::for_each(options.clients, add);
  for (const Network& network : options.allow) {
    add(options.rule_for(pattern_for(network)));
  }
  if (by_kind.empty()) {
    add(options.rule_for("*"));
  }
  std::vector<ClientRule> rules;
  rules.reserve(by_kind.size());
  for (auto& [kind, rule] : by_kind) {
    rules.push_back(std::move(rule));
  }
  return rules;
}

ClientTable::ClientTable(const ExportOptions& options) : rules_(rules_in_order(options)) {
  const auto needs_lookup = [](const Entry& entry) { return entry.pattern.needs_lookup(); };
  for (const std::string& hosts : options.deny) {
    entries_.push_back({HostPattern::parse(hosts), nullptr});
  }
  std::ranges::stable_partition(entries_, std::not_fn(needs_lookup));
  for (const ClientRule& rule : rules_) {
    entries_.push_back({HostPattern::parse(rule.hosts), &rule});
  }
  remembers_ =
      entries_.size() > max_entries_without_cache || std::ranges::any_of(entries_, needs_lookup);
}

void ClientTable::prefetch() const {
  for (const Entry& entry : entries_) {
    entry.pattern.prefetch();
  }
}

Verdict ClientTable::judge(const Address& client) const {
  bool is_final = true;
  if (!remembers_) {
    return match(client, is_final);
  }
  const Clock::time_point now = Clock::now();
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = remembered_.find(client.host_bytes());
        found != remembered_.end() && now < forget_at_) {
      return {found->second};
    }
  }
  const Verdict verdict = match(client, is_final);
  if (is_final && verdict.undecided == nullptr) {
    const std::lock_guard lock(mutex_);
    if (now >= forget_at_) {
      remembered_.clear();
      forget_at_ = now + verdict_lifetime;
    }
    remembered_[client.host_bytes()] = verdict.rule;
  }
  return verdict;
}

Verdict ClientTable::match(const Address& client, bool& is_final) const {
  using Result = HostPattern::Match::Result;
  std::vector<std::pair<const Entry*, HostPattern::Match>> undecided_matches;
  const Entry* matched = nullptr;
  for (const Entry& entry : entries_) {
    const HostPattern::Match match = entry.pattern.match(client);
    if (match.result == Result::yes) {
      matched = &entry;
      break;
    }
    if (match.result != Result::no) {
      undecided_matches.emplace_back(&entry, match);
    }
  }
  const ClientRule* const rule = matched != nullptr ? matched->rule : nullptr;
  // A host that is listed by address would have to be listed twice to match an earlier rule too. So
  // it waits only for a look-up that could reduce its rights.
  const bool is_listed_by_address = matched != nullptr && matched->pattern.network() &&
                                    matched->pattern.kind() == HostPattern::Kind::host;
  for (const auto& [entry, match] : undecided_matches) {
    if (grant_the_same(entry->rule, rule)) {
      continue;
    }
    is_final = is_final && match.result != Result::awaited;
    // A failed look-up counts as no match, unless skipping its entry would give the client more
    // rights.
    if ((match.result == Result::awaited && !is_listed_by_address) ||
        grants_less(entry->rule, rule)) {
      return {nullptr, &entry->pattern, match.since};
    }
  }
  return {rule};
}

}  // namespace rdmarpc::fs
