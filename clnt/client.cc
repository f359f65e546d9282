#include "rdmarpc/client.h"

#include "base/log.h"
#include "clnt/client_state.h"

namespace rdmarpc {

clnt::ClientState::ClientState(xprt::TransportClass& transport, ClientOptions options)
    : core(std::move(options.transport), std::move(options.credential),
           [this] { return connector.has_calls(); }),
      connector(core.shard(), transport, options.source) {}

clnt::ClientState::~ClientState() {
  core.stop([this](const std::function<void()>& done) {
    connector.close();
    done();
  });
}

void clnt::ClientState::connect(const svc::Resolved& server) {
  std::optional<Error> failure;
  for (const Address& peer : server.addresses) {
    core.await([&](auto done) {
      connector.connect(peer, [&failure, done](std::optional<Error> why) {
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

Client::~Client() { state_->core.creator().abandon_if_inherited(state_); }

void Client::add(Program program) { state_->core.add(std::move(program)); }

std::map<std::string, uint64_t> Client::counters() const { return state_->core.counters(); }

detail::CallPointer Client::run(const detail::CallSpec& spec, const CallOptions& options) const {
  return state_->core.call(state_->connector, spec, options);
}

void Client::start(const detail::CallSpec& spec, const CallOptions& options,
                   Completion done) const {
  state_->core.start(state_->connector, spec, options, std::move(done));
}

}  // namespace rdmarpc
