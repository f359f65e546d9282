#include "fs/exports/caller.h"

#include <algorithm>

#include "fs/exports/users.h"
#include "fs/posix/users/identity.h"

namespace rdmarpc::fs {
namespace {

using posix::may_be_unmapped_id;
using posix::no_id;
using posix::nobody;
using posix::own_credentials;

bool is_daemons_user(const Peer& peer) {
  const std::optional<uint32_t> uid = peer.local_uid();
  return uid == own_credentials().uid && !may_be_unmapped_id(*uid);
}

// The claimed gid is used only if the user database lists it among the user's groups.
Errc identify_local_user(uid_t uid, const AuthSys* claim, bool may_block, Credentials& identity) {
  std::optional<User> user;
  const Errc status = find_user(uid, may_block, user);
  identity = {uid, no_id, {}};
  if (user) {
    const bool is_in_claimed_group =
        claim != nullptr && std::ranges::count(user->groups, claim->gid) != 0;
    identity = {uid, is_in_claimed_group ? claim->gid : user->gid, std::move(user->groups)};
  }
  return status;
}

Errc identify_by_claim(const ClientRule& rule, const AuthSys& claim, bool may_block,
                       Credentials& identity) {
  identity = {claim.uid, claim.gid, {}};
  if (!rule.manage_groups) {
    identity.groups.assign(claim.groups().begin(), claim.groups().end());
  }
  const bool is_squashed = claim.uid == 0 && rule.squash == Squash::root;
  // AUTH_SYS carries at most 16 groups, so a list of 16 may have been cut short.
  if (!rule.manage_groups && (claim.groups().size() < claim.gids.size() || is_squashed)) {
    return Errc::ok;
  }
  std::optional<User> user;
  const Errc status =
      find_user(is_squashed ? rule.anonymous_uid.value_or(nobody) : claim.uid, may_block, user);
  if (user) {
    std::vector<uint32_t>& groups = identity.groups;
    groups.insert(groups.end(), user->groups.begin(), user->groups.end());
    std::ranges::sort(groups);
    groups.erase(std::unique(groups.begin(), groups.end()), groups.end());
  }
  return status;
}

void squash(Squash whom, uid_t anonymous_uid, gid_t anonymous_gid, Credentials& identity) {
  const auto replace = [&](uint32_t& id, uint32_t anonymous) {
    // To the kernel, -1 means "keep the current id", so the call would run as root.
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

IdentitySource identity_source_of(const Peer& peer, const ClientRule& rule, bool full_handle) {
  if (peer.is_privileged() || rule.secure == false) {
    return IdentitySource::auth_sys;
  }
  if (peer.local_uid()) {
    return IdentitySource::local_user;
  }
  // A full handle makes AUTH_SYS ids trusted only on RDMA, where the peer's port proves nothing.
  // The exception is rdma+tcp:// on loopback, where the kernel reports who owns the peer's socket.
  // If it has reported no owner there, the client has closed the socket, and is not trusted.
  const TransportTraits& traits = peer.traits();
  const bool can_check_socket =
      !traits.is_rdma || (traits.uses_tcp_sockets && peer.address().is_loopback());
  return (full_handle || rule.insecure_rdma) && !can_check_socket ? IdentitySource::auth_sys
                                                                  : IdentitySource::none;
}

bool may_get_full_handle(const Peer& peer) {
  return peer.is_privileged() || (!acts_as_callers() && is_daemons_user(peer));
}

Errc identify_caller(const ClientRule& rule, const Call& call, IdentitySource source,
                     bool may_block, Credentials& identity) {
  const AuthSys* claim = call.auth_sys();
  Errc status = Errc::ok;
  identity = {no_id, no_id, {}};
  if (rule.squash != Squash::all) {
    if (source == IdentitySource::local_user && !may_be_unmapped_id(*call.peer().local_uid())) {
      status = identify_local_user(*call.peer().local_uid(), claim, may_block, identity);
    } else if (source == IdentitySource::auth_sys && claim != nullptr) {
      status = identify_by_claim(rule, *claim, may_block, identity);
    }
  }
  if (acts_as_callers()) {
    squash(rule.squash, rule.anonymous_uid.value_or(nobody), rule.anonymous_gid.value_or(nobody),
           identity);
    return status;
  }
  // A local caller with the daemon's own uid is not squashed, although in a container that uid may
  // be 0.
  squash(is_daemons_user(call.peer()) ? Squash::none : rule.squash, no_id, no_id, identity);
  if (rule.squash == Squash::all || identity.uid == own_credentials().uid) {
    identity = own_credentials();
  } else {
    identity.guest = true;
  }
  return status;
}

}  // namespace rdmarpc::fs
