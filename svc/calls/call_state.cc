#include "svc/calls/call_state.h"

#include "base/log.h"
#include "svc/calls/typed_results.h"
#include "svc/shards/shard.h"

namespace rdmarpc::svc {
namespace {

BoundedLog handler_log;

bool lies_in(Bytes inner, Bytes outer) {
  return std::greater_equal<>()(inner.data(), outer.data()) &&
         std::less_equal<>()(inner.data() + inner.size(), outer.data() + outer.size());
}

}  // namespace

const char* text_of(Refusal why) {
  switch (why) {
    case Refusal::stopping:
      return "the server is shutting down";
    case Refusal::no_thread:
      return "cannot start a worker thread";
    case Refusal::caller_gone:
      return "the caller has gone";
    default:
      return "what the call waited for has gone";
  }
}

void CallState::offer_reply_space() {
  may_shard_reclaim_space = true;
  is_space_taken_.store(false, std::memory_order_relaxed);
}

[[gnu::noinline]] void CallState::claim_offered_space() {
  may_shard_reclaim_space = false;
  if (is_space_taken_.exchange(true)) {
    heap_space = std::make_unique_for_overwrite<std::byte[]>(reply_space.size());
    reply_space = {heap_space.get(), reply_space.size()};
    zero_tail = 0;
  }
}

std::span<std::byte> CallState::take_buffer(size_t size, size_t keep) {
  claim_reply_space();
  if (size > room || xdr::padded(size) + keep > room) {
    overflowed = true;
    return {};
  }
  room -= xdr::padded(size);
  return reply_space.subspan(room, size);
}

// Whether the transport can send these bytes from where they are, for as long as it needs to.
bool CallState::is_sendable(Bytes bytes) const {
  const auto holds = [&](const Buffer& buffer) { return lies_in(bytes, buffer.bytes()); };
  return bytes.empty() || lies_in(bytes, reply_space) ||
         (blocks[arguments] != nullptr && lies_in(bytes, blocks[arguments]->bytes)) ||
         (std::ranges::any_of(attached, holds) && !PeerState::of(*peer)->needs_registration);
}

[[gnu::noinline]] void CallState::send(size_t encoded) {
  claim_reply_space();
  size_t size = 0;
  for (xdr::Piece& piece : reply_pieces) {
    size += piece.bytes.size();
    if (!overflowed && !is_sendable(piece.bytes)) {
      const std::span<std::byte> copy = take_buffer(piece.bytes.size(), encoded);
      std::copy_n(piece.bytes.data(), copy.size(), copy.data());
      piece.bytes = copy;
    }
  }
  if (!overflowed && size <= xprt::max_message_size(shard.options())) {
    finish(Outcome::reply);
  } else if (is_space_limited_by_requester) {
    send_system_err(Outcome::chunk_error);
  } else {
    handler_log(LogLevel::warning,
                "the results of program {} procedure {} are over its bound or the payload limit",
                header.program, header.procedure);
    send_system_err(Outcome::reply);
  }
}

[[gnu::noinline]] void CallState::send_system_err(Outcome how) {
  send_error(
      [this](xdr::Encoder& encoder) {
        rpc::encode_accepted(encoder, header.xid, AcceptStat::system_err);
      },
      how);
}

void CallState::refuse_results(std::string_view reason) {
  handler_log(LogLevel::error, "the results of program {} procedure {} are not of its type {}: {}",
              header.program, header.procedure, type_name(result_type->type()), reason);
  send_system_err(Outcome::reply);
}

void CallState::finish(Outcome how) {
  if (shard.loop().creator().is_inherited()) {
    handler_log(LogLevel::error, "cannot answer a call: {}", inherited_text);
    return;
  }
  outcome = how;
  if (admitted_by != nullptr) {
    std::exchange(admitted_by, nullptr)->answered(*this);
  }
  shard.give_back(*this);
}

void CallState::hand_to_connection() {
  if (connection_replay_policy != nullptr) {
    connection_replay_policy->sending(*this);
  }
  connection->reply(*this);
}

void CallState::run() {
  stage() == Stage::resent ? shard.dispatch_again(*this) : shard.send_reply(*this);
}

void CallState::run_on_worker() {
  if (continuation) {
    const CreatingProcess creator;
    std::exchange(continuation, nullptr).resume();
    creator.exit_if_inherited();
  } else {
    run_handler();
  }
}

void CallState::cut_short(Refusal why) {
  refusal = why;
  if (continuation) {
    std::exchange(continuation, nullptr).resume();
  } else {
    Call(this).close_connection(text_of(why));
  }
}

void CallState::run_handler() {
  // This CallState may have been reused by the time that an exception gets here.
  const uint32_t program = header.program;
  const uint32_t number = header.procedure;
  const CreatingProcess creator;
  try {
    procedure->handler(Call(this));
  } catch (const std::exception& error) {
    handler_log(LogLevel::error, "program {} procedure {} threw: {}", program, number,
                error.what());
  } catch (...) {
    // Unlike guarded(), this lets pthread_exit() abort the process, since the server would hang
    // without this thread.
    handler_log(LogLevel::error, "program {} procedure {} threw", program, number);
  }
  creator.exit_if_inherited();
}

}  // namespace rdmarpc::svc
