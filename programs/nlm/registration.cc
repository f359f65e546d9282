#include "programs/nlm/registration.h"

#include <algorithm>
#include <thread>

#include "base/log.h"
#include "programs/nlm/protocol.h"

namespace rdmarpc::nlm {
namespace {

using Entries = std::vector<RpcbindEntry>;

/// lockd and rpc.statd clear their entries before they make them, and fail if one is taken between.
constexpr std::chrono::milliseconds settling_time{100};

bool has(const Entries& entries, const RpcbindEntry& entry) {
  return std::ranges::find(entries, entry) != entries.end();
}

bool has_same_key(const RpcbindEntry& first, const RpcbindEntry& second) {
  return first.program == second.program && first.version == second.version &&
         first.netid == second.netid;
}

/// The entry for version 4 that the kernel's lockd would have on this netid, if that is running.
std::optional<RpcbindEntry> lockd_entry(const Entries& existing, const std::string& netid) {
  for (const RpcbindEntry& entry : existing) {
    if (entry.program == nlm_program && entry.version == older_nlm_version &&
        entry.netid == netid) {
      return RpcbindEntry{nlm_program, nlm_version, netid, entry.address};
    }
  }
  return std::nullopt;
}

RegistrationPlan plan_withdrawal(const Entries& existing, const Entries& own,
                                 std::string obstacle) {
  RegistrationPlan plan{.obstacle = std::move(obstacle)};
  for (const RpcbindEntry& entry : own) {
    if (!has(existing, entry)) {
      continue;
    }
    plan.unset.push_back(entry);
    if (const auto original = lockd_entry(existing, entry.netid);
        original && has_same_key(*original, entry)) {
      plan.set.push_back(*original);
    }
  }
  return plan;
}

/// Returns the first entry that rpcbind refuses.
std::optional<RpcbindEntry> carry_out(const RegistrationPlan& plan, svc::Rpcbind& rpcbind,
                                      Entries& own) {
  for (const RpcbindEntry& entry : plan.unset) {
    rpcbind.unset(entry);
    std::erase(own, entry);
  }
  for (const RpcbindEntry& entry : plan.set) {
    if (!rpcbind.set(entry)) {
      return entry;
    }
  }
  return std::nullopt;
}

}  // namespace

RegistrationPlan plan_registration(const Entries& existing, const Entries& own,
                                   const Entries& wanted, const std::vector<Url>& listeners) {
  RegistrationPlan plan;
  Entries in_the_way;
  for (const RpcbindEntry& entry : existing) {
    const bool is_nfs = entry.program == nfs3::nfs_program && entry.version == nfs3::nfs_version;
    const bool is_nlm = entry.program == nlm_program && entry.version == nlm_version;
    const bool is_nsm = entry.program == nsm_program && entry.version == nsm_version;
    if (!is_nfs && !is_nlm && !is_nsm) {
      continue;
    }
    if (has(own, entry) || has(wanted, entry) || svc::is_replaceable(entry, existing, listeners)) {
      if (!is_nfs && !has(wanted, entry)) {
        in_the_way.push_back(entry);
      }
    } else if (is_nsm) {
      plan.host_monitor = plan.host_monitor.empty() ? entry.address : plan.host_monitor;
    } else if (is_nlm && lockd_entry(existing, entry.netid) == entry) {
      // Without a kernel NFS server, the kernel's lockd only refuses our clients.
      if (std::ranges::any_of(wanted, std::bind_front(has_same_key, entry))) {
        in_the_way.push_back(entry);
        plan.displaces_lockd = true;
      }
    } else if (is_nlm || entry.netid.starts_with("tcp")) {
      return plan_withdrawal(existing, own,
                             fmt::format("another server has {} in rpcbind; stop that server",
                                         is_nfs ? "NFS version 3" : "the lock manager"));
    }
  }
  plan.unset = std::move(in_the_way);
  for (const RpcbindEntry& entry : wanted) {
    const bool is_needed = entry.program == nlm_program || plan.host_monitor.empty();
    if (is_needed != has(existing, entry)) {
      (is_needed ? plan.set : plan.unset).push_back(entry);
    }
  }
  return plan;
}

std::optional<RegistrationPlan> Registration::update(const Entries& wanted,
                                                     const std::vector<Url>& listeners) {
  svc::Rpcbind rpcbind;
  std::optional<Entries> existing = rpcbind.dump();
  RegistrationPlan plan;
  for (int tries = 0; existing; ++tries) {
    plan = plan_registration(*existing, own_, wanted, listeners);
    const auto is_replacement = [&](const RpcbindEntry& entry) {
      return std::ranges::any_of(plan.unset, std::bind_front(has_same_key, entry));
    };
    if (own_.empty() || std::ranges::all_of(plan.set, is_replacement)) {
      break;
    }
    std::this_thread::sleep_for(settling_time);
    if (std::exchange(existing, rpcbind.dump()) == existing || tries == 10) {
      break;
    }
  }
  if (!existing) {
    return std::nullopt;
  }
  const std::optional<RpcbindEntry> refused = carry_out(plan, rpcbind, own_);
  if (plan.obstacle.empty()) {
    own_ = wanted;
  }
  if (refused && plan.obstacle.empty()) {
    plan.obstacle =
        plan.displaces_lockd
            ? "the kernel's lockd has the lock manager's place in rpcbind; run as root"
            : fmt::format(
                  "rpcbind refuses program {0} version {1}; as root, remove another user's "
                  "old entry with 'rpcinfo -d {0} {1}'",
                  refused->program, refused->version);
    withdraw();
  }
  return plan;
}

void Registration::withdraw() {
  if (own_.empty()) {
    return;
  }
  svc::Rpcbind rpcbind;
  carry_out(plan_withdrawal(rpcbind.dump().value_or(Entries()), own_, {}), rpcbind, own_);
  own_.clear();
}

}  // namespace rdmarpc::nlm
