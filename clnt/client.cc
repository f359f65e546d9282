#include "rdmarpc/client.h"

#include "base/log.h"
#include "clnt/driver.h"
#include "clnt/link.h"
#include "svc/resolve.h"

namespace rdmarpc {
namespace {

// For answering callbacks, which is all that a client's dispatcher does.
ServerOptions engine_options(TransportOptions transport) {
  ServerOptions options{.transport = std::move(transport), .workers = 4};
  options.pool_budget = std::max(size_t{16} << 20, options.transport.max_payload * 8);
  return options;
}

}  // namespace

struct Client::State {
  State(xprt::TransportClass& transport, ClientOptions options)
      : credential(std::move(options.credential)),
        shard(std::make_shared<svc::Shard>(
            std::make_shared<svc::Engine>(engine_options(std::move(options.transport))), 0)),
        link(*shard, transport, options.source),
        driver(std::in_place, shard->loop(), [this] { return link.has_calls(); }) {}

  ~State() {
    run([this] { link.close(); });
    // Handlers on workers may be waiting for calls, which only a running loop ends.
    shard->engine().workers.join();
    driver.reset();
    while (!shard->is_quiet()) {
      shard->loop().run_once();
    }
    shard->finish();
  }

  template <class Function>
  void run(Function function) {
    clnt::Driver::Waiter waiter;
    shard->loop().post([&] {
      function();
      driver->signal(waiter);
    });
    driver->wait(waiter);
  }

  std::string connect(const Address& peer) {
    clnt::Driver::Waiter waiter;
    std::string error;
    shard->loop().post([&] {
      link.connect(peer, [&](std::string cause) {
        error = std::move(cause);
        driver->signal(waiter);
      });
    });
    driver->wait(waiter);
    return error;
  }

  detail::CallPointer make_call(const detail::CallSpec& spec, const CallOptions& options) {
    return svc::OutgoingCall::make(link, shard->options().max_payload, spec, options, credential);
  }

  const Credential credential;
  const std::shared_ptr<svc::Shard> shard;
  svc::ProgramTable programs;  // The loop's.
  clnt::Link link;
  std::optional<clnt::Driver> driver;
};

Client::Client(std::string_view url, ClientOptions options) {
  const svc::Resolved resolved = svc::resolve(url);
  state_ = std::make_unique<State>(resolved.transport, std::move(options));
  std::string error;
  for (const Address& peer : resolved.addresses) {
    const std::string cause = state_->connect(peer);
    if (cause.empty()) {
      return;
    }
    error = fmt::format("cannot connect to {}://{}: {}", resolved.transport.scheme(),
                        peer.to_string(), cause);
  }
  throw Error(error);
}

Client::~Client() = default;

void Client::add(Program program) {
  if (state_->shard->loop().is_current()) {
    throw Error("a program cannot be added from a callback or handler; add it before calling");
  }
  state_->run([&] {
    state_->programs.add(std::move(program));
    state_->shard->set_programs(std::make_shared<svc::ProgramTable>(state_->programs));
  });
}

std::map<std::string, uint64_t> Client::counters() const {
  std::map<std::string, uint64_t> totals;
  state_->shard->counters().add_to(totals);
  return totals;
}

detail::CallPointer Client::run(const detail::CallSpec& spec, const CallOptions& options) const {
  detail::CallPointer call = state_->make_call(spec, options);
  xprt::Loop& loop = state_->shard->loop();
  if (loop.is_current()) {
    call->fail(svc::would_deadlock());
    return call;
  }
  struct {
    clnt::Driver::Waiter waiter;
    detail::CallPointer call;
  } ended;
  clnt::Driver& driver = *state_->driver;
  svc::OutgoingCall::start(std::move(call), &loop, state_->link,
                           [&ended, &driver](detail::CallPointer finished) {
                             ended.call = std::move(finished);
                             driver.signal(ended.waiter);
                           });
  driver.wait(ended.waiter);
  return std::move(ended.call);
}

void Client::start(const detail::CallSpec& spec, const CallOptions& options,
                   Completion done) const {
  State& state = *state_;
  xprt::Loop& loop = state.shard->loop();
  svc::OutgoingCall::start(state.make_call(spec, options), &loop, state.link, std::move(done));
  if (!loop.is_current()) {
    state.driver->hurry();
  }
}

}  // namespace rdmarpc
