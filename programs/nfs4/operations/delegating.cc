#include "programs/nfs4/operations/delegating.h"

namespace rdmarpc::nfs4 {
namespace {

using Reason = Delegation::Reason;

// Returns why the client does not get one, if it does not.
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
  // Whoever opens or locks the file from here on recalls, so only earlier ones are left to check.
  // A holder that could write would keep its write locks to itself. The Keeper may have passed a
  // client that has ended.
  if ((!is_reclaim && compound.locks().shares().has_writer(file->name)) ||
      compound.locks().has_other_exclusive_lock(file->name, *locked->record) ||
      client.lease()->is_revoked()) {
    client.end_delegation(*locked, id.number, delegations);
    return Reason::contention;
  }
  return std::nullopt;
}

// The file may have been renamed or removed between its look-up and the grant.
Task<bool> is_as_it_was(Compound& compound) {
  Position& position = compound.current;
  const uint64_t before = position.file.attributes ? Compound::change_attribute(position) : 0;
  position.file.attributes.reset();
  const Stat status = co_await compound.describe(position);
  co_return !failed(status) && Compound::change_attribute(position) == before;
}

}  // namespace

Task<> offer_delegation(Compound& compound, const OpenArguments& arguments,
                        const std::shared_ptr<const OpenFile>& file, Delegation& delegation) {
  const uint32_t wish = arguments.access & OpenArguments::wish_mask;
  const OpenClaim& claim = arguments.claim;
  const bool can_delegate = compound.current.files->can_delegate();
  // The client may have locks that the server has never heard of, so it must get that one back.
  const bool is_reclaim =
      claim.kind == OpenClaim::Kind::previous && claim.earlier_delegation == DelegationType::read;
  std::optional<Reason> why_none;
  if (!is_reclaim && wish >= OpenArguments::wants_no_delegation) {
    why_none = wish == OpenArguments::cancels_wish ? Reason::cancelled : Reason::not_wanted;
  } else if (!is_reclaim && (!can_delegate || (arguments.access & share_write) != 0 ||
                             claim.kind == OpenClaim::Kind::previous || claim.has_delegation() ||
                             !compound.client().backchannel().is_up())) {
    why_none = Reason::resource;
  } else {
    why_none = grant_delegation(compound, file, is_reclaim, delegation.stateid);
  }
  if (!why_none && !is_reclaim) {
    const bool is_unchanged = co_await is_as_it_was(compound);
    const Client::Locked locked = compound.client().mutable_state();
    if (!is_unchanged && locked->stateids.find(delegation.stateid.number) != nullptr) {
      compound.client().end_delegation(*locked, delegation.stateid.number,
                                       compound.core.exports().delegations());
      why_none = Reason::contention;
    }
  }
  if (why_none) {
    delegation = {.type = wish != 0 ? DelegationType::none_with_reason : DelegationType::none,
                  .why_none = *why_none};
    co_return;
  }
  // Its ACE grants nothing, so the client asks for the rights of each of its users.
  delegation.type = DelegationType::read;
  delegation.is_recalled = !can_delegate;
  if (delegation.is_recalled) {
    compound.client().recall(delegation.stateid.number);
  }
}

}  // namespace rdmarpc::nfs4
