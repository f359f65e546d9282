// The operations on clients and sessions.
#include <xxhash.h>

#include "programs/nfs4/operations/operations.h"

namespace rdmarpc::nfs4::serve {
namespace {

// Two requests that differ at all almost always do so within this much.
constexpr size_t fingerprinted_bytes = 192;

uint64_t fingerprint_of(const Compound& compound) {
  const Bytes start = compound.rest.first(std::min(compound.rest.size(), fingerprinted_bytes));
  const uint32_t uid = Sender::of(compound.call).uid.value_or(UINT32_MAX);
  return XXH3_64bits_withSeed(start.data(), start.size(),
                              uint64_t{uid} << 32 | compound.operation_count);
}

Stat check_channel_limits(const Compound& compound, const Channel& terms,
                          const SequenceArguments& arguments) {
  if (arguments.slot >= terms.slots) {
    return Stat::badslot;
  }
  if (compound.operation_count > terms.max_operations) {
    return Stat::too_many_ops;
  }
  if (compound.call.message().size() > terms.max_request) {
    return Stat::req_too_big;
  }
  const size_t size = compound.reply_size() + 8 + xdr::size_of(SequenceResults{});
  if (size > terms.max_response) {
    return Stat::rep_too_big;
  }
  return arguments.cache_this && size > terms.max_cached_response ? Stat::rep_too_big_to_cache
                                                                  : Stat::ok;
}

Stat status_of(SlotUse::Verdict verdict) {
  switch (verdict) {
    case SlotUse::Verdict::running:
      return Stat::delay;
    case SlotUse::Verdict::misordered:
      return Stat::seq_misordered;
    case SlotUse::Verdict::false_retry:
      return Stat::seq_false_retry;
    default:
      return Stat::ok;
  }
}

}  // namespace

Stat exchange_id(Compound& compound, const ExchangeArguments& arguments, ExchangeResults& results) {
  const uint32_t known = ExchangeArguments::known_flags |
                         (compound.minor_version >= 2 ? ExchangeArguments::supports_fencing : 0);
  if ((arguments.flags & ~known) != 0) {
    return Stat::inval;
  }
  // Both kinds of protection need RPCSEC_GSS.
  if (arguments.protection.how != Protection::none) {
    return arguments.protection.how == Protection::secret_verifier ? Stat::encr_alg_unsupp
                                                                   : Stat::inval;
  }
  // A host that no export admits must not use up the limit on clients.
  const PseudoTree& tree = compound.tree();
  if (!tree.is_visible(tree.root_for(compound.address()), compound.address())) {
    static BoundedLog refusals;
    refusals(LogLevel::warning, "refused NFSv4 to {}: no export allows that address",
             compound.address().host());
    return Stat::access;
  }
  compound.core.has_seen_client = true;
  const Stat status = compound.core.clients.exchange_id(
      {arguments.owner.value, arguments.verifier, Sender::of(compound.call),
       compound.call.peer().local_address().with_port(0)},
      (arguments.flags & ExchangeArguments::is_update) != 0, results);
  results.flags |= ExchangeResults::is_without_pnfs;
  results.major_id = results.scope = compound.durable.server_id;
  return status;
}

Stat create_session(Compound& compound, const CreateSessionArguments& arguments,
                    CreateSessionResults& results) {
  return compound.core.clients.create_session(compound.call, compound.minor_version, arguments,
                                              results, [&](Client& client) {
                                                compound.durable.records.adopt_earlier(client);
                                                // The Keeper ends any instance that this client has
                                                // replaced.
                                                compound.core.wake_keeper();
                                              });
}

Stat destroy_session(Compound& compound, const SessionId& arguments) {
  if (compound.slot && compound.session().id == arguments &&
      compound.results.count() + 1 != compound.operation_count) {
    return Stat::not_only_op;
  }
  return compound.core.clients.destroy_session(arguments);
}

Stat destroy_clientid(Compound& compound, const uint64_t& arguments) {
  const Stat status = compound.core.clients.destroy_client(arguments);
  if (!failed(status)) {
    compound.core.wake_keeper();
  }
  return status;
}

// Any connection can carry a session's requests, so only the backchannel is really bound.
Stat bind_conn_to_session(Compound& compound, const Binding& arguments, Binding& results) {
  using enum Binding::Direction;
  if (compound.slot) {
    return Stat::not_only_op;
  }
  if (arguments.direction < fore ||
      (arguments.direction > both && arguments.direction != back_or_both)) {
    return Stat::inval;
  }
  const std::shared_ptr<Session> session = compound.core.clients.find_session(arguments.session);
  if (!session) {
    return Stat::badsession;
  }
  if (arguments.direction != fore) {
    session->client->backchannel().bind(session->id, compound.call);
  }
  results = {session->id, std::min(arguments.direction, both)};
  return Stat::ok;
}

Stat backchannel_ctl(Compound& compound, const CallbackTerms& arguments) {
  compound.client().backchannel().set_terms(compound.session().id, arguments);
  return Stat::ok;
}

Stat set_ssv(Compound& /*compound*/, const SetSsvArguments& /*arguments*/,
             xdr::Opaque& /*results*/) {
  return Stat::inval;
}

Stat sequence(Compound& compound, const SequenceArguments& arguments, SequenceResults& results) {
  std::shared_ptr<Session> session = compound.core.clients.find_session(arguments.session);
  Stat status =
      session ? check_channel_limits(compound, session->fore, arguments) : Stat::badsession;
  if (failed(status)) {
    return status;
  }
  const SlotUse& slot =
      compound.slot.emplace(std::move(session), arguments, fingerprint_of(compound));
  Client& client = compound.client();
  status = client.lease()->renew(Clock::now()) ? status_of(slot.verdict()) : Stat::badsession;
  if (failed(status)) {
    compound.slot.reset();
    return status;
  }
  compound.caches_reply = arguments.cache_this;
  const uint32_t highest = slot.session().fore.slots - 1;
  results = {arguments.session, arguments.sequence,
             arguments.slot,    highest,
             highest,           client.backchannel().status_flags(arguments.session)};
  results.flags |=
      client.mutable_state()->revoked_delegations != 0 ? SequenceResults::delegation_revoked : 0;
  return Stat::ok;
}

Stat reclaim_complete(Compound& compound, const bool& arguments) {
  // The argument is rca_one_fs, which matters only after a migration. This server migrates nothing.
  if (arguments) {
    return compound.current ? Stat::ok : Stat::nofilehandle;
  }
  const Client::Locked locked = compound.client().mutable_state();
  if (std::exchange(locked->has_finished_reclaiming, true)) {
    return Stat::complete_already;
  }
  if (locked->record) {
    locked->record->has_finished_reclaiming = true;
    compound.core.wake_keeper();
  }
  return Stat::ok;
}

}  // namespace rdmarpc::nfs4::serve
