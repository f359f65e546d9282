#include "programs/nlm/grants.h"

namespace rdmarpc::nlm {
namespace {

using Ticket = fs::LockTable::Ticket;

/// A Linux client that hears nothing asks again every 30 seconds, and so finds its lock.
constexpr std::chrono::seconds grant_patience{70};

Text cookie_of(Ticket ticket) {
  const std::vector<std::byte> bytes = encoded(ticket);
  return {{reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
}

// A lock is taken back only if its client cannot believe that it has it. A client that has accepted
// one GRANTED refuses the same one again.
void settle_grant(fs::LockTable& locks, Ticket ticket, const Route& route, const Outcome& outcome) {
  Results results;
  const bool is_refused = !outcome.results || (xdr::Decoder(*outcome.results)(results) &&
                                               results.status == Stat::denied);
  if (!outcome.results && !outcome.may_have_run) {
    static BoundedLog failures;
    failures(LogLevel::warning,
             "cannot tell {} of a lock that it waits for; check that it is up, and that its "
             "firewall lets this server reach rpcbind and lockd",
             route.to.host());
  }
  // If an unanswered attempt may have run, a refusal leaves the grant to a CANCEL or GRANTED_RES.
  if (!is_refused || !outcome.may_have_run) {
    locks.settle(ticket, !is_refused);
  }
}

}  // namespace

Route route_to(const Peer& peer) {
  return {peer.local_address(), peer.address(), peer.traits().netid != "udp"};
}

fs::LockTable::OnGrant call_back_on_grant(Core& core, const Peer& peer,
                                          const LockArguments& request, bool as_message) {
  return [&core, route = route_to(peer), exclusive = request.exclusive, lock = request.lock,
          as_message](Ticket ticket) {
    fs::LockTable& locks = core.state()->locks;
    core.outbox.send({
        .route = route,
        .program = nlm_program,
        .version = nlm_version,
        .procedure = proc::granted.number + (as_message ? proc::to_message : 0),
        .arguments = encoded(TestArguments{cookie_of(ticket), exclusive, lock}),
        .one_way = as_message,
        .patience = grant_patience,
        .is_wanted = [&locks, ticket] { return locks.grantee(ticket) != nullptr; },
        .done = [&locks, ticket,
                 route](const Outcome& outcome) { settle_grant(locks, ticket, route, outcome); },
    });
  };
}

void take_grant_response(fs::LockState& state, const Peer& peer, const Results& response) {
  Ticket ticket = 0;
  if (!xdr::Decoder(std::as_bytes(std::span(response.cookie.value)))(ticket)) {
    return;
  }
  const std::shared_ptr<fs::StateClient> client = state.locks.grantee(ticket);
  if (client && client->id.address.host_bytes() == peer.address().host_bytes() &&
      (peer.is_privileged() || !client->is_privileged)) {
    state.locks.settle(ticket, response.status != Stat::denied);
  }
}

}  // namespace rdmarpc::nlm
