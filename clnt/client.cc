#include "rdmarpc/client.h"

#include "base/log.h"
#include "clnt/client_state.h"

namespace rdmarpc {

clnt::ClientState::ClientState(xprt::TransportClass& transport, ClientOptions options)
    : runtime(std::move(options.transport), std::move(options.credential),
              [this] { return link.has_calls(); }),
      link(runtime.shard(), transport, options.source) {}

clnt::ClientState::~ClientState() {
  runtime.stop([this](const std::function<void()>& done) {
    link.close();
    done();
  });
}

void clnt::ClientState::connect(const svc::Resolved& server) {
  std::optional<Error> failure;
  for (const Address& peer : server.addresses) {
    runtime.await([&](auto done) {
      link.connect(peer, [&failure, done](std::optional<Error> why) {
        failure = std::move(why);
        done();
      });
    });
    if (!failure) {
      return;
    }
  }
  throw Error(fmt::format("cannot connect to {}://{}: {}", server.transport.scheme(),
                          server.addresses.back().to_string(), failure->what()),
              failure->cause());
}

struct Client::State : clnt::ClientState {
  using ClientState::ClientState;
};

Client::Client(std::string_view url, ClientOptions options) {
  const svc::Resolved resolved = svc::resolve(url);
  state_ = std::make_unique<State>(resolved.transport, std::move(options));
  state_->connect(resolved);
}

Client::~Client() { state_->runtime.origin().abandon_if_inherited(state_); }

void Client::add(Program program) { state_->runtime.add(std::move(program)); }

std::map<std::string, uint64_t> Client::counters() const { return state_->runtime.counters(); }

detail::CallPointer Client::run(const detail::CallSpec& spec, const CallOptions& options) const {
  return state_->runtime.call(state_->link, spec, options);
}

void Client::start(const detail::CallSpec& spec, const CallOptions& options,
                   Completion done) const {
  state_->runtime.start(state_->link, spec, options, std::move(done));
}

}  // namespace rdmarpc
