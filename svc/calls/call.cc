#include "rdmarpc/call.h"

#include "rpc/message.h"
#include "svc/calls/typed_results.h"
#include "svc/shards/shard.h"

namespace rdmarpc {

using Outcome = xprt::Exchange::Outcome;

const CallHeader& Call::header() const { return state_->header; }

const Principal& Call::principal() const { return state_->principal; }

const AuthSys* Call::auth_sys() const {
  const Principal& who = state_->principal;
  return who.has_ids && who.flavor == AuthFlavor::sys ? &who.ids : nullptr;
}

const Executor& Call::executor() const { return state_->shard.loop().executor(); }

std::stop_token Call::stop_token() const { return svc::PeerState::of(peer())->closed.get_token(); }

const Peer& Call::peer() const { return *state_->peer; }

Bytes Call::message() const { return state_->message; }

Bytes Call::arguments() const { return state_->argument_bytes; }

OfferedChunks Call::chunks() const {
  return {state_->read_chunks, state_->write_chunks, state_->reply_chunk};
}

std::span<std::byte> Call::buffer(size_t size) { return state_->take_buffer(size, 0); }

xdr::Bulk Call::attach(Buffer buffer) {
  return {state_->attached.emplace_back(std::move(buffer)).bytes()};
}

// The server reads the bytes of a reply to keep it for retransmissions or to check its type. File
// pages are not in the buffer, so such a reply cannot use them.
bool Call::can_send_from_file(uint64_t offset, size_t size) const {
  const TransportTraits& traits = peer().traits();
  return !traits.is_rdma && traits.uses_tcp_sockets && !state_->keeps_reply &&
         state_->result_type == nullptr && !state_->heap_space && !state_->file_pages &&
         state_->connection->role() == xprt::Connection::Role::server &&
         xprt::FilePages::suits(offset, size);
}

bool Call::fill_from_file(std::span<std::byte> buffer, int file, uint64_t offset) {
  if (!can_send_from_file(offset, buffer.size())) {
    return false;
  }
  state_->file_pages = xprt::FilePages::take(file, offset, buffer);
  return state_->file_pages != nullptr;
}

xdr::Bulk Call::zeros(size_t size) {
  state_->claim_reply_space();
  const bool at_end = state_->room == state_->reply_space.size();
  const std::span<std::byte> memory = buffer(size);
  const std::span<std::byte> whole(memory.data(), xdr::padded(memory.size()));
  if (!at_end || state_->zero_tail < whole.size()) {
    std::ranges::fill(whole, std::byte{0});
  }
  if (Block* block = state_->reply_block(); block != nullptr && at_end) {
    block->zero_tail = whole.size();
  }
  return {memory};
}

size_t Call::reply_room() const {
  return state_->room - std::min(state_->room, rpc::reply_header_size);
}

[[gnu::flatten]] xdr::Encoder Call::start_reply() {
  svc::CallState& state = *state_;
  state.claim_reply_space();
  state.reply_pieces.clear();
  // The encoder may write anywhere in its space, so nothing there can be assumed to be zero later.
  state.zero_tail = 0;
  if (state.room < rpc::reply_header_size) {
    state.overflowed = true;
    return xdr::Encoder({});
  }
  xdr::Encoder encoder(state.reply_space.first(state.room), &state.reply_pieces);
  rpc::encode_accepted(encoder, state.header.xid, AcceptStat::success);
  return encoder;
}

const detail::ResultType* Call::result_type() const { return state_->result_type; }

void Call::set_result_type(const detail::ResultType& type) { state_->result_type = &type; }

bool Call::reply_converted(std::span<const detail::XdrValue> values) {
  using Verdict = svc::Conversion::Verdict;
  xdr::Encoder encoder = start_reply();
  const svc::Conversion conversion = svc::convert(values, state_->result_type->type(), encoder);
  if (conversion.verdict == Verdict::done) {
    send_reply(encoder);
  } else if (conversion.verdict == Verdict::refused) {
    std::exchange(state_, nullptr)->refuse_results(conversion.reason);
  }
  return conversion.verdict != Verdict::undecided;
}

void Call::finish_reply(xdr::Encoder& encoder) {
  if (state_->result_type != nullptr && encoder.ok() && !state_->overflowed) {
    encoder.finish();
    if (!svc::holds_results(state_->reply_pieces, encoder, *state_->result_type)) {
      std::exchange(state_, nullptr)->refuse_results("they do not read back as what was written");
      return;
    }
  }
  send_reply(encoder);
}

[[gnu::flatten]] void Call::send_reply(xdr::Encoder& encoder) {
  svc::CallState& state = *std::exchange(state_, nullptr);
  if (state.reply_pieces.empty() && encoder.ok() && !state.overflowed &&
      encoder.size() <= std::min(state.room, xprt::max_message_size(state.shard.options()))) {
    // All of it lies at the start of the reply space, so there is nothing more to check or copy.
    state.reply_pieces.push_back({state.reply_space.first(encoder.size()), false});
    state.finish(Outcome::reply);
    return;
  }
  encoder.finish();
  state.overflowed |= encoder.size() > state.room;
  if (encoder.ok() || state.overflowed) {
    state.send(encoder.size());
  } else {
    state.send_system_err(Outcome::reply);
  }
}

void Call::reply_encoded(std::span<const xdr::Piece> pieces) {
  svc::CallState& state = *std::exchange(state_, nullptr);
  state.reply_pieces.assign(pieces.begin(), pieces.end());
  state.send(0);
}

void Call::fail(AcceptStat status, uint32_t low, uint32_t high) {
  svc::CallState& state = *std::exchange(state_, nullptr);
  state.send_error([&](xdr::Encoder& encoder) {
    rpc::encode_accepted(encoder, state.header.xid, status, low, high);
  });
}

void Call::deny(AuthStat status) {
  svc::CallState& state = *std::exchange(state_, nullptr);
  state.send_error(
      [&](xdr::Encoder& encoder) { rpc::encode_auth_error(encoder, state.header.xid, status); });
}

void Call::end_without_reply() {
  // A session's client treats a call as in flight until it gets a reply, so it gets SYSTEM_ERR.
  const Outcome outcome =
      state_->connection_replay_policy != nullptr ? Outcome::reply : Outcome::no_reply;
  std::exchange(state_, nullptr)->send_system_err(outcome);
}

size_t Call::message_room() const { return state_->room & ~size_t{3}; }

bool Call::is_reply_kept() const { return state_->keeps_reply; }

void Call::fail_unserved() {
  const svc::ProgramTable::Match refusal = state_->programs->refusal(header().program);
  fail(refusal.error, refusal.low, refusal.high);
}

void Call::fail_chunks() { std::exchange(state_, nullptr)->send_system_err(Outcome::chunk_error); }

void Call::close_connection(std::string reason) {
  state_->close_reason = std::move(reason);
  std::exchange(state_, nullptr)->finish(Outcome::close);
}

void Call::set_storage_part(uint64_t part) { state_->storage_part = part; }

bool Call::on_worker() const {
  return state_->stage() == svc::CallState::Stage::worker && !Loop::any_is_current();
}

bool Call::WorkerAwaiter::await_ready() const {
  const svc::Wait* const wait = call_.state_->wait.get();
  // A worker that makes a synchronous call with a Client runs that client's event loop meanwhile.
  // Code that this loop resumes must not block, so it does not count as being on a worker.
  return svc::Workers::is_current() && !Loop::any_is_current() &&
         (wait == nullptr || wait->is_woken());
}

void Call::WorkerAwaiter::await_suspend(std::coroutine_handle<> coroutine) {
  has_suspended_ = true;
  svc::CallState& state = *call_.state_;
  state.continuation = coroutine;
  state.worker_domain = domain_;
  state.is_refusable = if_abandoned_ == IfAbandoned::cancel;
  state.refusal = svc::Refusal::none;
  svc::Workers& workers = state.shard.engine().handlers->workers;
  state.wait ? workers.hold(state) : workers.submit(state);
}

void Call::WorkerAwaiter::await_resume() const {
  svc::CallState& state = *call_.state_;
  const std::shared_ptr<svc::Wait> wait = std::move(state.wait);
  if (!has_suspended_) {
    return;
  }
  if (state.refusal == svc::Refusal::none && wait && !wait->is_woken()) {
    state.refusal = svc::Refusal::never_woken;
  }
  if (state.refusal == svc::Refusal::storage_stuck) {
    throw StorageStuck();
  }
  if (state.refusal != svc::Refusal::none) {
    throw Cancelled(svc::text_of(state.refusal));
  }
}

Task<> Call::wait(Callback<void(Waker)> register_waker, IfAbandoned if_abandoned, uint64_t domain) {
  auto wait = std::make_shared<svc::Wait>(*state_);
  register_waker(svc::Wait::waker_for(wait));
  state_->wait = std::move(wait);
  co_await WorkerAwaiter(*this, domain, if_abandoned);
}

Task<> Call::resume_on_shard() {
  state_->enter(svc::CallState::Stage::handler);
  if (!executor().is_current()) {
    co_await executor().schedule();
  }
}

void Call::move_to_worker(uint64_t domain) {
  svc::CallState& state = *std::exchange(state_, nullptr);
  state.reset_reply();
  state.file_pages.reset();
  state.worker_domain = domain;
  state.is_refusable = true;
  state.shard.engine().handlers->workers.submit(state);
}

}  // namespace rdmarpc
