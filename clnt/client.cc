#include "rdmarpc/client.h"

#include "base/log.h"
#include "clnt/link.h"
#include "clnt/runtime.h"
#include "svc/resolve.h"

namespace rdmarpc {

struct Client::State {
  State(xprt::TransportClass& transport, ClientOptions options)
      : runtime(std::move(options.transport), std::move(options.credential),
                [this] { return link.has_calls(); }),
        link(runtime.shard(), transport, options.source) {}

  ~State() {
    runtime.stop([this](const std::function<void()>& done) {
      link.close();
      done();
    });
  }

  clnt::Runtime runtime;
  clnt::Link link;
};

Client::Client(std::string_view url, ClientOptions options) {
  const svc::Resolved resolved = svc::resolve(url);
  state_ = std::make_unique<State>(resolved.transport, std::move(options));
  std::optional<Error> failure;
  for (const Address& peer : resolved.addresses) {
    state_->runtime.await([&](auto done) {
      state_->link.connect(peer, [&failure, done](std::optional<Error> why) {
        failure = std::move(why);
        done();
      });
    });
    if (!failure) {
      return;
    }
  }
  throw Error(fmt::format("cannot connect to {}://{}: {}", resolved.transport.scheme(),
                          resolved.addresses.back().to_string(), failure->what()),
              failure->cause());
}

Client::~Client() = default;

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
