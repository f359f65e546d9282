#include "clnt/client_core.h"

namespace rdmarpc::clnt {
namespace {

// A connection to a peer that has vanished can block a helper thread in any step of its set-up or
// teardown. This many are enough for a session's 256 connections never to wait for each other.
constexpr size_t max_client_helpers = 1024;

}  // namespace

ClientCore::ClientCore(TransportOptions options, Credential credential,
                       std::function<bool()> has_calls)
    : credential_(std::move(credential)),
      shard_(svc::Shard::make(svc::Engine::for_client(std::move(options)), 0)),
      driver_(std::in_place, shard_->loop(), std::move(has_calls)) {
  shard_->loop().set_max_helpers(max_client_helpers);
}

detail::CallPointer ClientCore::call(svc::Route& route, const detail::CallSpec& spec,
                                     const CallOptions& options) {
  detail::CallPointer call =
      svc::OutgoingCall::make(route, shard_->options().max_payload, spec, options, credential_);
  if (creator().is_inherited()) {
    call->fail(svc::inherited_handle());
    return call;
  }
  if (Loop::any_is_current()) {
    call->fail(svc::would_deadlock());
    return call;
  }
  struct {
    Driver::Waiter waiter;
    detail::CallPointer call;
  } ended;
  svc::OutgoingCall::start(std::move(call), &shard_->loop(), route,
                           [this, &ended](detail::CallPointer finished) {
                             ended.call = std::move(finished);
                             driver_->signal(ended.waiter);
                           });
  driver_->wait(ended.waiter);
  return std::move(ended.call);
}

void ClientCore::start(svc::Route& route, const detail::CallSpec& spec, const CallOptions& options,
                       svc::OutgoingCall::Completion done) {
  svc::OutgoingCall::start(
      svc::OutgoingCall::make(route, shard_->options().max_payload, spec, options, credential_),
      &shard_->loop(), route, std::move(done));
  if (!shard_->loop().is_current() && !creator().is_inherited()) {
    driver_->request_run();
  }
}

void ClientCore::add(Program program) {
  run([&] {
    shard_->engine().start_serving_callbacks();
    programs_.add(std::move(program));
    shard_->set_programs(std::make_shared<svc::ProgramTable>(programs_));
  });
}

std::map<std::string, uint64_t> ClientCore::counters() const {
  creator().require_own();
  std::map<std::string, uint64_t> totals;
  shard_->counters().add_to(totals);
  return totals;
}

// NOLINTNEXTLINE(bugprone-exception-escape): stopping from its own callback is fatal
void ClientCore::stop(const std::function<void(std::function<void()>)>& close) noexcept {
  await(close);
  // Handlers on workers may be waiting for calls, which only a running loop ends.
  if (const auto& handlers = shard_->engine().handlers) {
    handlers->workers.join();
  }
  driver_.reset();
  while (!shard_->is_inactive()) {
    shard_->loop().run_once();
  }
  shard_->finish();
}

}  // namespace rdmarpc::clnt
