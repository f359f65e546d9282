#include "svc/reply_cache.h"

#include <isa-l/crc.h>

namespace rdmarpc::svc {
namespace {

using Outcome = xprt::Exchange::Outcome;

constexpr size_t max_spare_bytes = 1024;

// The caller's ids count too, so that one user of a host is never given another's reply.
uint64_t checksum(const CallState& call) {
  const uint32_t ids =
      call.has_auth_sys ? call.auth_sys.uid * 0x9e3779b1 + call.auth_sys.gid + 1 : 0;
  const Bytes bytes = call.argument_bytes;
  auto* const data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  return uint64_t{bytes.size()} << 32 | crc32_iscsi(data, static_cast<int>(bytes.size()), ids);
}

size_t cost(const CachedReply& entry) {
  return sizeof entry + entry.bytes.capacity() + entry.pieces.capacity() * sizeof(xdr::Piece);
}

void store(const CallState& call, CachedReply& entry) {
  size_t size = 0;
  for (const xdr::Piece& piece : call.reply_pieces) {
    size += piece.bytes.size();
  }
  entry.outcome = call.outcome;
  entry.failed = call.failed;
  entry.bytes.resize(size);
  entry.pieces.clear();
  std::byte* out = entry.bytes.data();
  for (const xdr::Piece& piece : call.reply_pieces) {
    entry.pieces.push_back({{out, piece.bytes.size()}, piece.bulk});
    out = std::ranges::copy(piece.bytes, out).out;
  }
}

// Copies the reply into the duplicate's own space, since the entry may be evicted at any time.
void load(const CachedReply& entry, CallState& duplicate) {
  duplicate.outcome = entry.outcome;
  duplicate.failed = entry.failed;
  for (const xdr::Piece& piece : entry.pieces) {
    const std::span<std::byte> copy = duplicate.take_buffer(piece.bytes.size(), 0);
    std::copy_n(piece.bytes.data(), copy.size(), copy.data());
    duplicate.reply_pieces.push_back({copy, piece.bulk});
  }
}

void answer(CallState& duplicate) {
  if (duplicate.outcome == Outcome::close) {
    Call(&duplicate).close_connection("the call that it repeated was cut short");
  } else if (duplicate.outcome == Outcome::chunk_error) {
    duplicate.send_system_err(Outcome::chunk_error);
  } else {
    duplicate.send(0);
  }
}

}  // namespace

ReplyCache::~ReplyCache() { entries_.clear_and_dispose(std::default_delete<CachedReply>()); }

bool ReplyCache::admit(CallState& call, xprt::TimePoint now) {
  const CallHeader& header = call.header;
  const CallKey key{header.xid,       header.program, header.version,
                    header.procedure, checksum(call), call.peer->address().host_bytes()};
  std::unique_lock lock(mutex_);
  evict(now);
  decltype(entries_)::insert_commit_data place;
  const auto [found, is_new] = entries_.insert_check(key, place);
  if (is_new) {
    call.cache_entry = spare_ ? spare_.release() : new CachedReply;
    call.cache_entry->key = key;
    call.cache_entry->running = true;
    entries_.insert_commit(*call.cache_entry, place);
  } else if (found->running) {
    found->duplicates.push_back(call);
  } else {
    load(*found, call);
    lock.unlock();
    answer(call);
  }
  return is_new;
}

void ReplyCache::complete(CallState& call, xprt::TimePoint now) {
  CachedReply& entry = *std::exchange(call.cache_entry, nullptr);
  // Nobody reads the reply of a running entry, so this needs no lock.
  store(call, entry);
  CallQueue duplicates;
  {
    const std::lock_guard lock(mutex_);
    duplicates.swap(entry.duplicates);
    for (CallState& duplicate : duplicates) {
      load(entry, duplicate);
    }
    entry.running = false;
    entry.finished_at = now;
    finished_.push_back(entry);
    bytes_ += cost(entry);
    // A closed connection asks for a retransmission, which must then run.
    if (entry.outcome == Outcome::close) {
      remove(entry);
    }
    evict(now);
  }
  while (!duplicates.empty()) {
    answer(take_front(duplicates));
  }
}

void ReplyCache::evict(xprt::TimePoint now) {
  while (!finished_.empty() &&
         (bytes_ > max_bytes_ || now - finished_.front().finished_at > lifetime_)) {
    remove(finished_.front());
  }
}

void ReplyCache::remove(CachedReply& entry) {
  std::unique_ptr<CachedReply> owned(&entry);
  bytes_ -= cost(entry);
  entry.Link<>::unlink();
  entries_.erase(entries_.iterator_to(entry));
  if (entry.bytes.capacity() <= max_spare_bytes) {
    spare_ = std::move(owned);
  }
}

size_t ReplyCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace rdmarpc::svc
