// How the sessions of the ClientTable come and go (RFC 8881 18.36).
#include <sodium.h>

#include <algorithm>

#include "programs/nfs4/state/client_table.h"

namespace rdmarpc::nfs4 {
namespace {

// These are the sizes of a lone SEQUENCE and its reply, with their RPC headers.
constexpr uint32_t least_request = 88;
constexpr uint32_t least_response = 80;

bool is_too_small(const Channel& channel) {
  return channel.max_request < least_request || channel.max_response < least_response;
}

}  // namespace

uint32_t ClientTable::slots_for(const Entry& entry, uint32_t wanted) {
  const Sender& sender = entry.client->identity().sender;
  const size_t of_host = hosts_.at(sender.group()).slots;
  const bool is_scarce = of_host >= limits_.slots_for_host / 2 || slots_ >= limits_.slots / 2;
  const uint32_t slots =
      std::min(wanted, is_scarce ? limits_.few_slots : limits_.slots_for_session);
  if (entry.sessions.size() < limits_.sessions_for_client &&
      of_host + slots <= limits_.slots_for_host && slots_ + slots <= limits_.slots) {
    return slots;
  }
  log_(LogLevel::warning, "refused an NFSv4 session to {}, since there are too many",
       sender.host.host());
  end_longest_expired(slots_ + slots > limits_.slots ? nullptr : &sender);
  return 0;
}

Stat ClientTable::create_session(const Call& call, uint32_t minor_version,
                                 const CreateSessionArguments& arguments,
                                 CreateSessionResults& results,
                                 const std::function<void(Client&)>& on_confirm) {
  if ((arguments.flags & ~CreateSessionArguments::known_flags) != 0 || arguments.fore.slots == 0) {
    return Stat::inval;
  }
  if (is_too_small(arguments.fore) || is_too_small(arguments.back)) {
    return Stat::toosmall;
  }
  const std::lock_guard lock(mutex_);
  Entry* const entry = find(arguments.client_id);
  if (entry == nullptr) {
    return Stat::stale_clientid;
  }
  Client& client = *entry->client;
  if (entry->last_created && entry->last_created->sequence == arguments.sequence) {
    results = *entry->last_created;
    return Stat::ok;
  }
  if (arguments.sequence != entry->next_sequence()) {
    return Stat::seq_misordered;
  }
  if (!entry->is_confirmed() && Sender::of(call).uid != client.identity().sender.uid) {
    return Stat::clid_inuse;
  }
  if (!client.lease()->renew(Clock::now())) {
    return Stat::stale_clientid;
  }
  const Channel& asked = arguments.fore;
  const Channel fore{
      .max_request = std::min(asked.max_request, max_message_),
      .max_response = std::min(asked.max_response, max_message_),
      .max_cached_response = std::min(asked.max_cached_response, limits_.cached_reply_bytes),
      .max_operations = std::min(asked.max_operations, limits_.operations),
      .slots = slots_for(*entry, asked.slots)};
  if (fore.slots == 0) {
    return Stat::nospc;
  }
  if (!entry->is_confirmed()) {
    confirm(*entry, minor_version);
    on_confirm(client);
  }
  results = {.sequence = arguments.sequence,
             .flags = arguments.flags & CreateSessionArguments::binds_backchannel,
             .fore = fore,
             .back = arguments.back};
  results.back.header_padding = 0;
  results.back.rdma_read_depth = {};
  // Whoever knows the id can act as the client.
  randombytes_buf(results.session.data(), results.session.size());
  client.backchannel().add_session(results.session, minor_version, arguments.callbacks);
  if (results.flags != 0) {
    client.backchannel().bind(results.session, call);
  }
  entry->last_created = results;
  entry->sessions.push_back(std::make_shared<Session>(results.session, entry->client, fore));
  slots_ += fore.slots;
  hosts_.at(client.identity().sender.group()).slots += fore.slots;
  Stripe& stripe = stripe_of(results.session);
  const std::lock_guard stripe_lock(stripe.mutex);
  stripe.sessions[results.session] = entry->sessions.back();
  return Stat::ok;
}

std::shared_ptr<Session> ClientTable::find_session(const SessionId& id) const {
  const Stripe& stripe = stripe_of(id);
  std::shared_lock lock(stripe.mutex);
  const auto found = stripe.sessions.find(id);
  std::shared_ptr<Session> session = found != stripe.sessions.end() ? found->second : nullptr;
  lock.unlock();
  return session && !session->client->has_ended() ? session : nullptr;
}

Stat ClientTable::destroy_session(const SessionId& id) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Session> session = find_session(id);
  if (!session) {
    return Stat::badsession;
  }
  remove_session(entries_.at(session->client->id()), id);
  return Stat::ok;
}

void ClientTable::remove_session(Entry& entry, const SessionId& id) {
  const auto found = std::ranges::find(entry.sessions, id, &Session::id);
  const size_t slots = (*found)->slots.size();
  slots_ -= slots;
  hosts_.at(entry.client->identity().sender.group()).slots -= slots;
  entry.sessions.erase(found);
  entry.client->backchannel().remove_session(id);
  Stripe& stripe = stripe_of(id);
  const std::lock_guard lock(stripe.mutex);
  stripe.sessions.erase(id);
}

}  // namespace rdmarpc::nfs4
