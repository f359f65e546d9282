#include "svc/replay/reply_cache.h"

#include <xxhash.h>
// This header makes the xxHash functions use the CPU's widest vectors.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include "svc/shards/shard.h"

namespace rdmarpc::svc {
namespace {

using Outcome = xprt::Exchange::Outcome;

constexpr size_t max_spare_bytes = 1024;

// The principal and the socket's owner count too, so that one user of a host is never given
// another's reply. A CRC would not do: all blocks of data that end in their own CRC have the same
// one.
uint64_t checksum(const CallState& call) {
  const Principal& who = call.principal;
  uint64_t ids = who.has_ids ? ~(uint64_t{who.ids.uid} << 32 | who.ids.gid) : 0;
  if (who.flavor > AuthFlavor::sys || !who.name.empty()) {
    ids = XXH3_64bits_withSeed(who.name.data(), who.name.size(), ids) +
          static_cast<uint32_t>(who.flavor);
  }
  const uint32_t local_uid = call.peer->local_uid().value_or(0);
  return XXH3_64bits_withSeed(call.argument_bytes.data(), call.argument_bytes.size(), ids) ^
         local_uid;
}

size_t cost(const CachedReply& entry) { return sizeof entry + entry.reply.cost(); }

// `stream` is the connection of a call that has the entry's key.
bool is_retransmission(const CachedReply& entry, const StreamStatus* stream) {
  if (entry.stream == nullptr || entry.stream.get() == stream) {
    return true;
  }
  if (!entry.running && entry.reply.outcome() == Outcome::no_reply) {
    return false;
  }
  // A client that is back on its old port has given up its connection, even if we have not noticed.
  const StreamStatus::State state = entry.stream->state;
  return state == StreamStatus::State::lost ||
         (state == StreamStatus::State::open && stream != nullptr &&
          stream->port == entry.stream->port);
}

}  // namespace

ReplyCache::~ReplyCache() { entries_.clear_and_dispose(std::default_delete<CachedReply>()); }

// An RPCSEC_GSS reply is signed for one transmission of its call, so the cache's copy would be
// refused. It would also go to a caller whom nobody has authenticated.
bool ReplyCache::covers(const CallState& call) const {
  return !call.procedure->idempotent && call.header.credential.flavor != AuthFlavor::rpcsec_gss;
}

bool ReplyCache::admit(CallState& call) {
  const TimePoint now = call.shard.loop().now();
  const CallHeader& header = call.header;
  const CallKey key{header.xid,       header.program, header.version,
                    header.procedure, checksum(call), call.peer->address().host_bytes()};
  std::unique_lock lock(mutex_);
  evict(now);
  const std::shared_ptr<StreamStatus>& stream = PeerState::of(*call.peer)->stream;
  CachedReply* const found = find_original(key, stream.get());
  const bool is_new = found == nullptr;
  if (is_new) {
    call.cache_entry = spare_ ? spare_.release() : new CachedReply;
    call.cache_entry->key = key;
    call.cache_entry->running = true;
    call.cache_entry->stream = call.procedure->retransmits_on_open_connection ? nullptr : stream;
    entries_.insert(*call.cache_entry);
    call.refusal = Refusal::none;
  } else if (found->running && stream != nullptr &&
             std::ranges::count(found->duplicates, call.connection, &CallState::connection) != 0) {
    // One reply answers all of a connection's duplicates, and behind stuck storage they would use
    // up its credits.
    lock.unlock();
    Call(&call).end_without_reply();
  } else if (found->running) {
    call.enter(CallState::Stage::duplicate);
    found->duplicates.push_back(call);
  } else {
    found->reply.load(call);
    lock.unlock();
    StoredReply::answer(call);
  }
  return is_new;
}

CachedReply* ReplyCache::find_original(const CallKey& key, const StreamStatus* stream) {
  for (auto next = entries_.lower_bound(key); next != entries_.end() && next->key == key;) {
    CachedReply& entry = *next++;
    if (is_retransmission(entry, stream)) {
      return &entry;
    }
    // No retransmission can match this entry any more, and many entries with one key would make
    // this loop long.
    if (!entry.running && entry.stream->state != StreamStatus::State::open) {
      remove(entry);
    }
  }
  return nullptr;
}

void ReplyCache::answered(CallState& call) {
  const TimePoint now = call.shard.engine().now();
  CachedReply& entry = *std::exchange(call.cache_entry, nullptr);
  // Nobody reads the reply of a running entry, so this needs no lock.
  entry.reply.store(call);
  // If the first call was dropped unrun, a duplicate runs in its place and keeps its connection.
  const bool was_dropped = call.outcome == Outcome::close && call.refusal == Refusal::caller_gone;
  CallQueue duplicates;
  {
    const std::lock_guard lock(mutex_);
    duplicates.swap(entry.duplicates);
    for (CallState& duplicate : duplicates) {
      duplicate.enter(was_dropped ? CallState::Stage::resent : CallState::Stage::answering);
      entry.reply.load(duplicate);
    }
    entry.running = false;
    entry.finished_at = now;
    finished_.push_back(entry);
    eviction_.add(entry, cost(entry), entry.key.client, {call.peer->id(), call.procedure_index});
    // The handler closed the connection to make the client retransmit. Remove the entry, so that
    // the retransmission runs.
    if (entry.reply.outcome() == Outcome::close) {
      remove(entry);
    }
    evict(now);
  }
  while (!duplicates.empty()) {
    CallState& duplicate = take_front(duplicates);
    if (!was_dropped || !duplicate.shard.loop().post(duplicate)) {
      duplicate.enter(CallState::Stage::answering);
      StoredReply::answer(duplicate);
    }
  }
}

void ReplyCache::drop_duplicate(CallState& call) {
  std::unique_lock lock(mutex_);
  if (call.stage() == CallState::Stage::duplicate) {
    call.ListHook<Queued>::unlink();
    lock.unlock();
    Call(&call).close_connection({});
  }
}

ReplyCache::Expiry ReplyCache::expire(TimePoint now) {
  const std::lock_guard lock(mutex_);
  const size_t before = eviction_.bytes();
  evict(now);
  Expiry expiry{before - eviction_.bytes(), std::nullopt};
  if (!entries_.empty()) {
    expiry.next = (finished_.empty() ? now : finished_.front().finished_at) + lifetime_;
  }
  return expiry;
}

void ReplyCache::evict(TimePoint now) {
  while (!finished_.empty() && now - finished_.front().finished_at > lifetime_) {
    remove(finished_.front());
  }
  while (eviction_.bytes() > max_bytes_) {
    // After half the lifetime the client has had time to retransmit, so a newer reply matters more.
    const bool is_old = now - finished_.front().finished_at > lifetime_ / 2;
    remove(is_old ? finished_.front() : static_cast<CachedReply&>(eviction_.next_to_evict()));
  }
}

void ReplyCache::remove(CachedReply& entry) {
  std::unique_ptr<CachedReply> owned(&entry);
  eviction_.remove(entry);
  entry.ListHook<>::unlink();
  entries_.erase(entries_.iterator_to(entry));
  if (entry.reply.cost() <= max_spare_bytes) {
    spare_ = std::move(owned);
  }
}

size_t ReplyCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return eviction_.bytes();
}

}  // namespace rdmarpc::svc
