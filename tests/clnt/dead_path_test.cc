// A session with a path whose connections hang while they find their route, as a device's do when
// nobody answers ARP.
#include <filesystem>
#include <fstream>
#include <future>

#include "rdmarpc/session.h"
#include "tests/support/fixture.h"
#include "tests/support/relay.h"
#include "xprt/rdma/transport.h"

namespace rdmarpc::test {
namespace {

namespace fabric = xprt::fabric;

std::atomic<unsigned> hanging_opens{0};
std::atomic<unsigned> expired_opens{0};

class HangingEndpoint final : public fabric::Endpoint {
 public:
  HangingEndpoint(const Address& peer, std::chrono::milliseconds timeout)
      : peer_(peer), timeout_(timeout) {}

  void open(Loop& /*loop*/, fabric::QueueSizes /*sizes*/) override {
    ++hanging_opens;
    expired_opens += cancelled_.get_future().wait_for(timeout_) == std::future_status::timeout;
    --hanging_opens;
    throw Error("there is no route", ETIMEDOUT);
  }
  void cancel_open() override { cancelled_.set_value(); }

  Address peer_address() const override { return peer_; }
  Address local_address() const override { return {}; }
  Bytes private_data() const override { return {}; }
  void reject(Bytes /*private_data*/) override {}
  const fabric::Limits& limits() const override { return limits_; }
  std::shared_ptr<MemoryDomain> domain() const override { return nullptr; }
  void attach(fabric::Events& /*events*/) override {}
  void start(Bytes /*private_data*/) override {}
  void detach() override {}
  size_t post(std::span<const fabric::WorkRequest> /*requests*/) override { return 0; }
  size_t post(std::span<const fabric::ReceiveRequest> /*requests*/) override { return 0; }
  std::unique_ptr<fabric::RemoteRegion> expose(Bytes /*memory*/,
                                               fabric::RemoteRegion::Access /*access*/) override {
    return nullptr;
  }

 private:
  const Address peer_;
  const std::chrono::milliseconds timeout_;
  const fabric::Limits limits_;
  std::promise<void> cancelled_;
};

struct HangingFabric final : fabric::Fabric {
  bool locks_memory() const override { return false; }
  std::unique_ptr<fabric::Listener> listen(Loop& /*loop*/, const Address& /*address*/,
                                           unsigned /*backlog*/,
                                           const TransportOptions& /*options*/,
                                           fabric::ListenerEvents& /*events*/) override {
    throw Error("this fabric only dials");
  }
  std::unique_ptr<fabric::Endpoint> dial(const Address& peer,
                                         const std::optional<Address>& /*source*/,
                                         const TransportOptions& options) override {
    return std::make_unique<HangingEndpoint>(peer, options.handshake_timeout);
  }
};

size_t helper_threads() {
  size_t count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name == "rpc-helper";
  }
  return count;
}

struct DeadPath : Fixture {
  DeadPath() {
    static std::once_flag registered;
    std::call_once(registered, [] {
      xprt::register_transport(
          xprt::rdma::make_transport("hanging", std::make_shared<HangingFabric>()));
    });
    expired_opens = 0;
    chosen.transport.handshake_timeout = patience;
    options.shards = 1;
    hold(parked);
    serve();
  }

  static constexpr auto parked = procedure<xdr::Void, xdr::Void>(1);
  const Path dead{.url = "hanging://127.0.0.1", .connections = 64};
  SessionOptions chosen;
};

BOOST_FIXTURE_TEST_SUITE(dead_path, DeadPath)

BOOST_AUTO_TEST_CASE(a_session_starts_and_ends_without_waiting_for_it) {
  BOOST_TEST(Session({dead, {url}}, chosen).call(null).status().code == Code::ok);
  BOOST_TEST(expired_opens == 0U);
}

BOOST_AUTO_TEST_CASE(another_path_fails_and_recovers_beside_it) {
  chosen.heartbeat_timeout = patience;
  Relay relay(url);
  Session session(relay.url(), chosen);
  const uint64_t id = session.add_path(dead);
  BOOST_TEST_REQUIRE(eventually([&] { return hanging_opens == dead.connections; }));

  start(session, parked);
  Call original = held.take();
  relay.reset();
  BOOST_TEST(reaches("connections_closed", 1));
  original.reply();
  held.take().reply();
  BOOST_TEST(ended.take() == Code::ok);

  session.remove_path(id);
  BOOST_TEST(eventually([] { return hanging_opens == 0; }));
  BOOST_TEST(expired_opens == 0U);
  // The client's loop, the shard's and the acceptor's keep up to four each.
  BOOST_TEST(eventually([] { return helper_threads() <= 12; }));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::test
