#include "svc/outgoing/outgoing_call.h"

#include <random>

#include "base/log.h"

namespace rdmarpc {
namespace {

constexpr size_t first_buffer_size = 512;

BoundedLog callback_log;

uint64_t next_route_id() {
  static std::atomic<uint64_t> last{0};
  return ++last;
}

}  // namespace

void detail::RecycleCall::operator()(svc::OutgoingCall* call) const {
  std::unique_ptr<svc::OutgoingCall> owned(call);
  call->bulk_loan = {};
  call->reply_loan = {};
  if (const std::shared_ptr<svc::CallCache> cache = call->cache_.lock()) {
    cache->put(std::move(owned));
  }
}

Status detail::take_status(svc::OutgoingCall& call) { return std::move(call.status_); }

xdr::Decoder detail::results_of(const svc::OutgoingCall& call) {
  return xdr::Decoder(call.results_, call.write_chunks, xdr::Decoder::Chunks::write);
}

namespace svc {

// The first xid is random, so that a server's reply cache does not mistake a new process for an old
// one.
Route::Route() : id_(next_route_id()), xid_(std::random_device()()) {}

bool Route::submit(OutgoingCall& call) {
  xprt::Connection* const chosen = connection();
  if (chosen != nullptr) {
    call.send_on(*chosen);
  }
  return chosen != nullptr;
}

Status would_deadlock() {
  return {
      .code = Status::Code::cannot_send,
      .detail = "a blocking call cannot be made on a thread that carries calls; use call_async"};
}

Status inherited_handle() {
  return {.code = Status::Code::cannot_send, .detail = std::string(inherited_text), .cause = EBADF};
}

OutgoingCall::OutgoingCall(std::weak_ptr<CallCache> cache)
    : cache_(std::move(cache)), deadline_([this] { expire(); }) {}

size_t OutgoingCall::footprint() const {
  return sizeof *this + call_buffer_.capacity() + long_call_buffer.capacity() +
         bulk_buffer.capacity() + reply_buffer.capacity();
}

detail::CallPointer OutgoingCall::make(Route& route, size_t max_payload,
                                       const detail::CallSpec& spec, const CallOptions& options,
                                       const Credential& credential) {
  detail::CallPointer call(route.cache_->take().release());
  if (!call) {
    call.reset(new OutgoingCall(route.cache_));
  }
  const size_t max_message = max_payload + rpc::header_allowance;
  const Credential& auth = options.credential != nullptr ? *options.credential : credential;
  const size_t reply_header =
      rpc::max_error_reply_size + (auth.flavor > AuthFlavor::sys ? rpc::max_auth_bytes : 0);
  call->xid = options.xid ? *options.xid : route.next_xid();
  call->max_bulk = std::min(options.max_bulk.value_or(spec.max_results.bulk), max_payload);
  call->max_reply =
      std::min(detail::saturating_sum(spec.max_results.stream, reply_header), max_message);
  call->timeout_ = std::min<std::chrono::milliseconds>(options.timeout, std::chrono::years(100));
  call->refused_ = call->expired_ = call->one_way = false;
  call->failover = {.may_repeat = spec.idempotent || options.resend};
  call->batched = options.batched;
  if (!call->status_.ok()) {
    call->status_ = {};
  }
  call->encode(
      spec, {call->xid, spec.program, spec.version, spec.procedure, {auth.flavor, auth.body}, {}},
      max_message);
  return call;
}

void OutgoingCall::encode(const detail::CallSpec& spec, const CallHeader& header,
                          size_t max_message) {
  const auto refuse = [this](std::string why, int cause) {
    fail({.code = Status::Code::cannot_send, .detail = std::move(why), .cause = cause});
  };
  size = std::max(call_buffer_.capacity(), first_buffer_size);
  // A first try that overflows tells how much space the second needs.
  for (int attempt = 0; attempt < 2; ++attempt) {
    pieces.clear();
    xdr::Encoder encoder(call_buffer_.ensure(size), &pieces);
    rpc::encode_call(encoder, header);
    spec.encode(encoder, spec.arguments);
    encoder.finish();
    // The second attempt must produce the size that the first measured. The exception is
    // max_message, which tirpc/ reports without measuring so that its XDR routines run only once.
    if (attempt != 0 && size != max_message && encoder.size() != size) {
      refuse("its arguments changed while they were encoded; transcode() must not use them up",
             EINVAL);
      return;
    }
    size = encoder.overflowed() ? encoder.size() : xprt::message_size(pieces);
    if (size > max_message) {
      refuse(fmt::format("its {} bytes are over the payload limit of {}; raise that on both ends",
                         size, size_text(max_message - rpc::header_allowance)),
             EMSGSIZE);
      return;
    }
    if (!encoder.overflowed()) {
      if (!encoder.ok()) {
        refuse("an argument or the credential does not fit its type", EINVAL);
      }
      return;
    }
  }
  refuse("there is no memory for it", ENOMEM);
}

void OutgoingCall::start(detail::CallPointer call, Loop* loop, Route& route, Completion done,
                         std::shared_ptr<void> keep) {
  OutgoingCall& self = *call.release();
  self.loop_ = loop;
  self.route_ = &route;
  self.done_ = std::move(done);
  self.keep_ = std::move(keep);
  if (loop != nullptr && loop->is_current()) {
    self.run();
  } else if (loop != nullptr && loop->creator().is_inherited()) {
    self.status_ = inherited_handle();
    self.finish();
  } else if (loop == nullptr || !loop->post(self)) {
    self.status_ = {.code = Status::Code::connection_lost};
    self.finish();
  }
}

void OutgoingCall::run() {
  if (refused_) {
    finish();
    return;
  }
  if (status_.ok() && route_->submit(*this)) {
    deadline_.start(*loop_, timeout_);
    return;
  }
  if (status_.ok()) {
    status_.code = Status::Code::connection_lost;
  }
  // The failed call finishes in the next pass, so that a completion which calls again cannot starve
  // the loop's other work.
  refused_ = true;
  if (!loop_->post(*this)) {
    finish();
  }
}

void OutgoingCall::send_on(xprt::Connection& connection) {
  connection_ = &connection;
  connection.call(*this);
}

void OutgoingCall::expire() {
  expired_ = true;
  if (connection_ == nullptr || connection_->cancel(*this)) {
    complete({});
  }
}

void OutgoingCall::complete(Status status) {
  connection_ = nullptr;
  if (expired_) {
    status = {.code = Status::Code::timed_out};
  }
  if (route_->intercept(*this, status)) {
    return;
  }
  deadline_.cancel();
  results_ = {};
  if (status.ok() && !one_way) {
    xdr::Decoder decoder(reply);
    status_ = rpc::decode_reply(decoder);
    results_ = decoder.rest();
  } else {
    status_ = std::move(status);
  }
  finish();
}

void OutgoingCall::finish() {
  const std::shared_ptr<void> keep = std::move(keep_);
  Completion done = std::move(done_);
  const bool on_loop = Loop::any_is_current();
  const CreatingProcess creator;
  try {
    done(detail::CallPointer(this));
  } catch (const std::exception& error) {
    callback_log(LogLevel::error, "a call's completion threw: {}", error.what());
  } catch (...) {
    callback_log(LogLevel::error, "a call's completion threw");
  }
  if (on_loop) {
    creator.exit_if_inherited();
  }
}

}  // namespace svc
}  // namespace rdmarpc
