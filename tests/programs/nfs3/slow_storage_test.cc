// NFS on a back end whose operations take seeded times on a virtual clock.
#include "rdmarpc/fs/backend.h"
#include "svc/inspection/inspector.h"
#include "tests/programs/nfs3/in_process.h"

namespace rdmarpc::nfs3::test {
namespace {

namespace storage = rdmarpc::fs;
using rdmarpc::test::eventually;
using namespace std::chrono_literals;

/// Threads sleep on it, and the test moves it from one's deadline to the next.
class VirtualClock {
 public:
  explicit VirtualClock(uint32_t seed) : random_(seed) {}

  void sleep_a_while() {
    std::unique_lock lock(mutex_);
    const auto deadline = deadlines_.emplace(now_ + 1 + random_() % 20, ++sleeps_).first;
    changed_.wait(lock,
                  [&, id = deadline->second] { return is_stopped_ || woken_.erase(id) != 0; });
  }

  void wake_next() {
    const std::lock_guard lock(mutex_);
    const auto [deadline, id] = deadlines_.extract(deadlines_.begin()).value();
    now_ = deadline;
    woken_.insert(id);
    changed_.notify_all();
  }

  /// Nothing sleeps any more.
  void stop() {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
    changed_.notify_all();
  }

  size_t sleeps() {
    const std::lock_guard lock(mutex_);
    return sleeps_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::mt19937 random_;
  uint64_t now_ = 0;
  size_t sleeps_ = 0;
  std::set<std::pair<uint64_t, size_t>> deadlines_;
  std::set<size_t> woken_;
  bool is_stopped_ = false;
};

/// Looking up any name but "quick" sleeps on the clock.
struct DelayedBackend : storage::Backend {
  DelayedBackend(VirtualClock& its_clock, uint64_t its_domain)
      : clock(its_clock), domain(its_domain) {}

  storage::FileId root() const override { return {1}; }
  uint64_t storage_domain() const override { return domain; }
  std::optional<std::string> path_of(const storage::FileId& /*file*/) const override { return ""; }
  Task<storage::Result<storage::Attributes>> get_attributes(
      storage::Context& /*context*/, const storage::FileId& /*file*/) override {
    co_return storage::Attributes{.type = storage::FileType::directory, .mode = 0777};
  }
  Task<storage::Result<storage::Found>> lookup(storage::Context& context,
                                               storage::FileRef& /*directory*/,
                                               const std::string& name) override {
    co_await context.allow_blocking();
    if (name == "quick") {
      ++quick_lookups;
    } else {
      clock.sleep_a_while();
    }
    co_return storage::Errc::not_found;
  }
  Task<storage::Errc> list(storage::Context& /*context*/, storage::FileRef& /*directory*/,
                           const storage::Listing& /*listing*/) override {
    co_return storage::Errc::ok;
  }
  Task<storage::Result<storage::ReadData>> read(storage::Context& /*context*/,
                                                storage::FileRef& /*file*/, uint64_t /*offset*/,
                                                uint32_t /*count*/) override {
    co_return storage::Errc::invalid;
  }

  VirtualClock& clock;
  const uint64_t domain;
  std::atomic<size_t> quick_lookups{0};
};

/// The exports /0 and /1 lie on one domain, and /2 on another.
struct SlowStorage : Scratch {
  explicit SlowStorage(uint32_t seed = 1, const ServerOptions& options = {.stuck_timeout = 1h})
      : clock(seed), server(options) {
    set_log_level(LogLevel::off);
    for (const uint64_t domain : {7, 7, 8}) {
      backends.push_back(std::make_shared<DelayedBackend>(clock, domain));
      add_export(service, {.path = "/" + std::to_string(backends.size() - 1),
                           .secure = false,
                           .custom_backend = backends.back()});
    }
    service.add_to(server);
    url = server.listen("tcp://127.0.0.1:0").to_string();
    for (const char* path : {"/0", "/1", "/2"}) {
      roots.push_back(Nfs(url).mount(path));
    }
  }
  ~SlowStorage() { clock.stop(); }

  void look_up(int host, size_t exported_index, const std::string& name, size_t calls) {
    const ClientOptions options{.credential = Credential::sys({.uid = 1000, .gid = 1000}),
                                .source = Address::parse("127.0.0." + std::to_string(host))};
    const Client& client = clients.emplace_back(url, options);
    for (size_t i = 0; i < calls; ++i) {
      client.call_async(proc::lookup, {roots[exported_index], name}, [this](const auto& result) {
        statuses.put(result ? result->status : NfsStat::io);
      });
    }
  }

  bool have_in_flight(size_t count) {
    return eventually([&] { return svc::Inspector(server).calls(100'000).size() == count; });
  }

  VirtualClock clock;
  std::vector<std::shared_ptr<DelayedBackend>> backends;
  Service service{ServiceOptions{state}};
  Server server;
  std::string url;
  std::vector<Handle> roots;
  rdmarpc::test::Mailbox<NfsStat> statuses;
  std::deque<Client> clients;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(slow_storage)

BOOST_AUTO_TEST_CASE(a_newcomer_waits_for_one_call_of_each_greedy_host) {
  for (uint32_t seed = 1; seed <= 4; ++seed) {
    SlowStorage rig(seed, {.workers = 4, .stuck_timeout = 1h});
    const size_t hosts = seed + 2;
    const size_t connections = hosts * seed;
    for (size_t i = 0; i < connections; ++i) {
      rig.look_up(static_cast<int>(10 + i % hosts), i % 2, "slow", 30);
    }
    size_t sleeps = 3;
    BOOST_TEST_REQUIRE(rig.have_in_flight(connections * 30));
    BOOST_TEST_REQUIRE(eventually([&] { return rig.clock.sleeps() == sleeps; }));
    rig.look_up(2, 0, "quick", 1);
    BOOST_TEST_REQUIRE(rig.have_in_flight(connections * 30 + 1));
    for (size_t ended = 0; rig.backends[0]->quick_lookups == 0; ++ended) {
      BOOST_TEST_REQUIRE(ended <= hosts, "seed " << seed);
      rig.clock.wake_next();
      ++sleeps;
      BOOST_TEST_REQUIRE(eventually([&] { return rig.clock.sleeps() == sleeps; }));
    }
  }
}

BOOST_FIXTURE_TEST_CASE(hosts_that_hang_in_one_export_leave_a_worker_for_another_on_its_domain,
                        SlowStorage) {
  look_up(10, 0, "slow", 50);
  look_up(11, 0, "slow", 50);
  BOOST_TEST_REQUIRE(have_in_flight(100));
  look_up(2, 1, "quick", 1);
  BOOST_TEST(statuses.take() == NfsStat::noent);
}

BOOST_FIXTURE_TEST_CASE(exports_on_one_hung_domain_leave_workers_for_another, SlowStorage) {
  for (int host = 10; host < 30; ++host) {
    look_up(host, host % 2, "slow", 5);
  }
  BOOST_TEST_REQUIRE(have_in_flight(100));
  BOOST_TEST(eventually([&] { return clock.sleeps() == 13; }));
  const svc::CallReport oldest = svc::Inspector(server).calls(1).at(0);
  BOOST_TEST(oldest.user == "1000");
  BOOST_TEST((oldest.description.export_path == "/0" || oldest.description.export_path == "/1"));
  BOOST_TEST(oldest.description.file == "slow");

  look_up(10, 2, "quick", 1);
  BOOST_TEST(statuses.take() == NfsStat::noent);
  clients.clear();
  BOOST_TEST(have_in_flight(13));
}

BOOST_AUTO_TEST_CASE(what_a_stuck_domain_cannot_take_is_answered_jukebox) {
  SlowStorage rig(1, {.stuck_timeout = 50ms});
  constexpr size_t running = 12;
  rig.look_up(10, 0, "slow", 50);
  rig.look_up(11, 1, "slow", 50);
  for (size_t i = running; i < 100; ++i) {
    BOOST_TEST_REQUIRE(rig.statuses.take() == NfsStat::jukebox);
  }
  BOOST_TEST(eventually([&] { return svc::Inspector(rig.server).stuck_domains().size() == 1; }));
  rig.clock.stop();
  for (size_t i = 0; i < running; ++i) {
    BOOST_TEST(rig.statuses.take() == NfsStat::noent);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
