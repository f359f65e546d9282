#include "programs/nfs3/server/caller.h"

#include <algorithm>

#include "programs/nfs3/server/users.h"

namespace rdmarpc::nfs3 {
namespace {

bool is_daemons_user(const Peer& peer) {
  const std::optional<uint32_t> uid = peer.local_uid();
  return uid == own_identity().uid && !may_stand_for_others(*uid);
}

// Its gid counts only if the user database lets it have that one.
NfsStat identify_local_user(uid_t uid, const AuthSys* claim, Identity& identity) {
  std::optional<User> user;
  const NfsStat status = find_user(uid, user);
  identity = {uid, no_id, {}};
  if (user) {
    const bool may_have = claim != nullptr && std::ranges::count(user->groups, claim->gid) != 0;
    identity = {uid, may_have ? claim->gid : user->gid, std::move(user->groups)};
  }
  return status;
}

NfsStat identify_by_claim(const ExportOptions& options, const AuthSys& claim, Identity& identity) {
  identity = {claim.uid, claim.gid, {}};
  if (!options.manage_groups) {
    identity.groups.assign(claim.groups().begin(), claim.groups().end());
  }
  const bool is_squashed = claim.uid == 0 && options.squash == Squash::root;
  // A full list may have been cut short.
  if (!options.manage_groups && (claim.groups().size() < claim.gids.size() || is_squashed)) {
    return NfsStat::ok;
  }
  std::optional<User> user;
  const NfsStat status =
      find_user(is_squashed ? options.anonymous_uid.value_or(nobody) : claim.uid, user);
  if (user) {
    Identity::Groups& groups = identity.groups;
    groups.insert(groups.end(), user->groups.begin(), user->groups.end());
    std::ranges::sort(groups);
    groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
  }
  return status;
}

void squash(Squash whom, uid_t anonymous_uid, gid_t anonymous_gid, Identity& identity) {
  const auto replace = [&](uint32_t& id, uint32_t anonymous) {
    // To the kernel, -1 means "leave it as it is", which would be root.
    if (id == no_id || (id == 0 && whom == Squash::root)) {
      id = anonymous;
    }
  };
  replace(identity.uid, anonymous_uid);
  replace(identity.gid, anonymous_gid);
  for (gid_t& group : identity.groups) {
    replace(group, anonymous_gid);
  }
}

}  // namespace

Proof proof_of(const Peer& peer, const ExportOptions& options, bool full_handle) {
  if (peer.is_privileged() || options.secure == false) {
    return Proof::vouched;
  }
  if (peer.local_uid()) {
    return Proof::local_user;
  }
  // A socket on loopback lacks an owner only if its program has closed it.
  const TransportTraits& traits = peer.traits();
  const bool shows_socket =
      !traits.is_rdma || (traits.uses_tcp_sockets && peer.address().is_loopback());
  return full_handle && !shows_socket ? Proof::vouched : Proof::none;
}

bool earns_full_handle(const Peer& peer) {
  return peer.is_privileged() || (!acts_as_callers() && is_daemons_user(peer));
}

NfsStat identify_caller(const ExportOptions& options, const Call& call, Proof proof,
                        Identity& identity) {
  const AuthSys* claim = call.auth_sys();
  NfsStat status = NfsStat::ok;
  identity = {no_id, no_id, {}};
  if (options.squash != Squash::all) {
    if (proof == Proof::local_user && !may_stand_for_others(*call.peer().local_uid())) {
      status = identify_local_user(*call.peer().local_uid(), claim, identity);
    } else if (proof == Proof::vouched && claim != nullptr) {
      status = identify_by_claim(options, *claim, identity);
    }
  }
  if (acts_as_callers()) {
    squash(options.squash, options.anonymous_uid.value_or(nobody),
           options.anonymous_gid.value_or(nobody), identity);
    return status;
  }
  // The root of a container is not squashed when it calls its own daemon.
  squash(is_daemons_user(call.peer()) ? Squash::none : options.squash, no_id, no_id, identity);
  if (options.squash == Squash::all || identity.uid == own_identity().uid) {
    identity = own_identity();
  } else {
    identity.guest = true;
  }
  return status;
}

}  // namespace rdmarpc::nfs3
