#include "programs/nfs4/operations/delegating.h"

namespace rdmarpc::nfs4 {
namespace {

using Reason = Delegation::Reason;

// Returns the reason if no delegation is granted.
std::optional<Reason> grant_delegation(Compound& compound,
                                       const std::shared_ptr<const OpenFile>& file, bool is_reclaim,
                                       Stateid& id) {
  Client& client = compound.client();
  const ClientLimits& limits = compound.core.settings.limits;
  fs::Delegations& delegations = compound.core.exports().delegations();
  const Client::Locked locked = client.mutable_state();
  if (const State* held = locked->stateids.find(State::Kind::delegation, file->name.key, "")) {
    id = held->id;
    return is_reclaim && !held->is_revoked ? std::nullopt : std::optional(Reason::contention);
  }
  if (locked->stateids.count(State::Kind::delegation) >= limits.delegations_for_client ||
      std::cmp_greater(compound.core.delegation_charge.use_count(), limits.delegations) ||
      !locked->record || !locked->record->is_recorded) {
    return Reason::resource;
  }
  State& state = locked->stateids.add(
      {.kind = State::Kind::delegation, .file = file, .charge = compound.core.delegation_charge});
  id = state.advance();
  const auto recall = [weak = client.weak_from_this(), number = id.number] {
    if (const std::shared_ptr<Client> holder = weak.lock()) {
      holder->recall(number);
    }
  };
  if (!delegations.grant(file->delegation_key, client.number(), recall, is_reclaim)) {
    locked->stateids.take(id.number);
    return Reason::contention;
  }
  // Later opens for writing and write locks recall the delegation, so only earlier ones need
  // checking. The client's own open for writing counts too, since a holder does not send its locks
  // to the server. If the lease is revoked, the Keeper may have removed the client's state already.
  if ((!is_reclaim && compound.locks().shares().has_writer(file->name)) ||
      compound.locks().has_other_exclusive_lock(file->name, *locked->record) ||
      client.lease()->is_revoked()) {
    client.end_delegation(*locked, id.number, delegations);
    return Reason::contention;
  }
  return std::nullopt;
}

// The file may have been renamed or removed between its look-up and the grant.
Task<bool> is_file_unchanged(Compound& compound) {
  Position& position = compound.current;
  const uint64_t before = position.file.attributes ? Compound::change_attribute(position) : 0;
  position.file.attributes.reset();
  const Stat status = co_await compound.need_attributes(position);
  co_return !failed(status) && Compound::change_attribute(position) == before;
}

}  // namespace

Task<> offer_delegation(Compound& compound, const OpenArguments& arguments,
                        const std::shared_ptr<const OpenFile>& file, Delegation& delegation) {
  const uint32_t want = arguments.access & OpenArguments::want_mask;
  const OpenClaim& claim = arguments.claim;
  const bool can_delegate = compound.current.files->can_delegate();
  // A reclaimed delegation must be granted, since the client may hold locks that it never sent to
  // the server.
  const bool is_reclaim =
      claim.kind == OpenClaim::Kind::previous && claim.earlier_delegation == DelegationType::read;
  std::optional<Reason> why_none;
  if (!is_reclaim && want >= OpenArguments::wants_no_delegation) {
    why_none = want == OpenArguments::want_cancel ? Reason::cancelled : Reason::not_wanted;
  } else if (!is_reclaim && (!can_delegate || (arguments.access & share_write) != 0 ||
                             claim.kind == OpenClaim::Kind::previous || claim.has_delegation() ||
                             !compound.client().backchannel().is_up())) {
    why_none = Reason::resource;
  } else {
    why_none = grant_delegation(compound, file, is_reclaim, delegation.stateid);
  }
  if (!why_none && !is_reclaim) {
    const bool is_unchanged = co_await is_file_unchanged(compound);
    const Client::Locked locked = compound.client().mutable_state();
    if (!is_unchanged && locked->stateids.find(delegation.stateid.number) != nullptr) {
      compound.client().end_delegation(*locked, delegation.stateid.number,
                                       compound.core.exports().delegations());
      why_none = Reason::contention;
    }
  }
  if (why_none) {
    delegation = {.type = want != 0 ? DelegationType::none_with_reason : DelegationType::none,
                  .why_none = *why_none};
    co_return;
  }
  // The delegation's ACE grants nothing, so the client sends ACCESS for each of its users.
  delegation.type = DelegationType::read;
  delegation.is_recalled = !can_delegate;
  if (delegation.is_recalled) {
    compound.client().recall(delegation.stateid.number);
  }
}

}  // namespace rdmarpc::nfs4
