// A lock manager and two hosts, all on loopback addresses, with portmappers on a free port.
#include "rdmarpc/lock_manager.h"

#include <poll.h>

#include <random>
#include <set>

#include "base/address.h"
#include "programs/nlm/outbox.h"
#include "programs/nlm/portmap_protocol.h"
#include "programs/nlm/portmapper.h"
#include "rdmarpc/fs/backend.h"
#include "rdmarpc/log.h"
#include "rpc/message.h"
#include "svc/inspection/inspector.h"
#include "tests/programs/nfs3/support.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nlm {

std::ostream& operator<<(std::ostream& out, Stat status) {
  return out << "Stat " << static_cast<int>(status);
}

namespace {

using namespace std::chrono_literals;
using rdmarpc::test::eventually;
using rdmarpc::test::Mailbox;

constexpr const char* server_host = "127.0.77.1";

Address at(const char* host, uint16_t port = 0) { return Address::parse(host, port).value(); }

/// A port that is free on every address, for TCP and UDP. The kernel's own choice holds for only
/// one socket, so this lies below the ports that it gives to other sockets meanwhile.
uint16_t free_port() {
  static std::minstd_rand ports(::getpid());
  while (true) {
    const Address address = at("0.0.0.0", static_cast<uint16_t>(21'000 + ports() % 11'000));
    const auto is_free = [&](int type) {
      const Fd probe(::socket(AF_INET, type | SOCK_CLOEXEC, 0));
      nfs3::test::must(probe.get());
      return ::bind(probe.get(), address.data(), address.size()) == 0;
    };
    if (is_free(SOCK_STREAM) && is_free(SOCK_DGRAM)) {
      return address.port();
    }
  }
}

/// A client's portmapper, lock manager and status monitor.
class ClientHost {
 public:
  ClientHost(const char* host, uint16_t portmapper_port) : address(at(host)) {
    port = server_.listen("tcp://" + at(host, portmapper_port).to_string()).port.value();
    svc::Inspector(server_).listen_on_udp(at(host, port), {});
    Program nlm("nlm", nlm_program, nlm_version);
    nlm.add(proc::granted, [this](Call& call, const TestArguments& arguments) {
      const Stat status = answer;
      grants.put({arguments, call.peer().address()});
      return Results{arguments.cookie, status};
    });
    nlm.add(proc::locking<TestArguments, xdr::Void>(10, "GRANTED_MSG"),
            [this](Call& call, const TestArguments& arguments) {
              grants.put({arguments, call.peer().address()});
              return xdr::Void{};
            });
    nlm.add(proc::locking<Results, xdr::Void>(12, "LOCK_RES"), [this](const Results& results) {
      responses.put(results);
      return xdr::Void{};
    });
    server_.add(std::move(nlm));
    Program nsm("nsm", nsm_program, nsm_version);
    nsm.add(proc::sm_notify, [this](const StateChange& change) {
      notices.put(change);
      return xdr::Void{};
    });
    server_.add(std::move(nsm));
    const Address here = address.with_port(port);
    for (Program& program : make_portmapper({{nlm_program, nlm_version, "tcp", here},
                                             {nlm_program, nlm_version, "udp", here},
                                             {nsm_program, nsm_version, "udp", here}},
                                            [](const Address&) { return true; })) {
      server_.add(std::move(program));
    }
  }

  const Address address;
  uint16_t port = 0;
  std::atomic<Stat> answer = Stat::granted;
  Mailbox<std::pair<TestArguments, Address>> grants;
  Mailbox<Results> responses;
  Mailbox<StateChange> notices;

 private:
  Server server_{{.shards = 1}};
};

/// Sends from a port that is not reserved.
class UdpCaller {
 public:
  UdpCaller(const Address& from, const Address& to)
      : socket_(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
    nfs3::test::must(::bind(socket_.get(), from.data(), from.size()));
    nfs3::test::must(::connect(socket_.get(), to.data(), to.size()));
  }

  void send_raw(Bytes message) const {
    nfs3::test::must(::send(socket_.get(), message.data(), message.size(), 0));
  }

  template <class A, class R>
  void send(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments) {
    std::array<std::byte, 4096> message{};
    xdr::Encoder encoder(message);
    rpc::encode_call(encoder, {++xid_, procedure.program, procedure.version, procedure.number});
    encoder(arguments);
    send_raw(std::span(message).first(encoder.size()));
  }

  bool has_reply(std::chrono::milliseconds wait) const {
    pollfd readable{socket_.get(), POLLIN, 0};
    return ::poll(&readable, 1, static_cast<int>(wait.count())) == 1;
  }

  /// Nothing for an RPC error.
  template <class A, class R>
  std::optional<R> call(const Procedure<A, R>& procedure,
                        const std::type_identity_t<A>& arguments) {
    send(procedure, arguments);
    BOOST_REQUIRE(has_reply(rdmarpc::test::patience));
    std::array<std::byte, 4096> message{};
    const Bytes reply(message.data(), ::recv(socket_.get(), message.data(), message.size(), 0));
    BOOST_REQUIRE_EQUAL(rpc::peek(reply).value().xid, xid_);
    xdr::Decoder decoder(reply);
    R results{};
    return rpc::decode_reply(decoder).ok() && decoder(results) ? std::optional(results)
                                                               : std::nullopt;
  }

 private:
  Fd socket_;
  uint32_t xid_ = 0;
};

/// Every name is one regular file. The test says what happens when that is opened for a lock.
struct HeldBackend : fs::Backend {
  enum class Opening { succeeds, suspends, hangs };

  static fs::Attributes attributes_of(const fs::FileId& file) {
    return {.type = file.inode == 1 ? fs::FileType::directory : fs::FileType::regular,
            .mode = 0777};
  }

  fs::FileId root() const override { return {1}; }
  Task<fs::Result<fs::Attributes>> get_attributes(fs::Context& /*context*/,
                                                  const fs::FileId& file) override {
    co_return attributes_of(file);
  }
  Task<fs::Result<fs::Found>> lookup(fs::Context& /*context*/, fs::FileRef& /*directory*/,
                                     const std::string& /*name*/) override {
    const fs::FileId file{2};
    co_return fs::Found{file, attributes_of(file)};
  }
  Task<fs::Errc> list(fs::Context& /*context*/, fs::FileRef& /*directory*/,
                      const fs::Listing& /*listing*/) override {
    co_return fs::Errc::ok;
  }
  Task<fs::Result<fs::ReadData>> read(fs::Context& /*context*/, fs::FileRef& /*file*/,
                                      uint64_t /*offset*/, uint32_t /*count*/) override {
    co_return fs::Errc::invalid;
  }
  Task<fs::Result<std::shared_ptr<fs::StorageLocks>>> open_locks(fs::Context& context,
                                                                 fs::FileRef& /*file*/,
                                                                 fs::LockKind /*kind*/) override {
    if (opening == Opening::suspends) {
      Callback<void(Waker)> register_waker = [this](Waker waker) { wakers.put(std::move(waker)); };
      Task<> waiting = context.wait(std::move(register_waker), IfAbandoned::go_on);
      co_await waiting;
    } else if (opening == Opening::hangs) {
      opening.wait(Opening::hangs);
    }
    co_return std::shared_ptr<fs::StorageLocks>();
  }

  void recover() {
    opening = Opening::succeeds;
    opening.notify_all();
  }

  std::atomic<Opening> opening = Opening::succeeds;
  Mailbox<Waker> wakers;
};

struct WithManager : nfs3::test::Scratch {
  WithManager() {
    set_log_level(LogLevel::off);
    nfs3::test::write_file(exported / "file", "data");
    start();
  }
  ~WithManager() {
    held->recover();
    set_log_level(LogLevel::warning);
  }

  fs::ExportOptions usual_export() const {
    return {.path = exported, .squash = nfs3::test::own_squash()};
  }

  void start(std::chrono::milliseconds grace_period = 1h) {
    connections.clear();
    manager.reset();
    server.reset();
    service.emplace(nfs::ServiceOptions{.state_directory = state});
    service->prepare_exports({usual_export()})();
    server.emplace(ServerOptions{
        .allow = {Network::parse("127.0.77.0/29")}, .shards = 1, .stuck_timeout = stuck_timeout});
    service->add_to(*server);
    manager.emplace(*service, *server, nfs::LockOptions{state, grace_period, one.port});
    url = server->listen(url.to_string());
    manager->offer({url});
    BOOST_REQUIRE_EQUAL(manager->obstacle(at(server_host)), "");
    nfs3::test::Nfs nfs(url.to_string(), {.source = one.address});
    file = nfs.find(nfs.mount(exported), "file");
  }

  const Client& from(const ClientHost& host) {
    const ClientOptions options{.credential = Credential::of_process(), .source = host.address};
    return connections.try_emplace(&host, url.to_string(), options).first->second;
  }
  UdpCaller udp_from(const Address& host) const { return {host, at(server_host, *url.port)}; }

  LockArguments request(uint64_t offset = 0, uint64_t length = 0, const char* name = "host") const {
    return {{"cookie"}, false, true, {{name}, file, {"owner"}, 7, offset, length}, false, 3};
  }
  LockArguments waiting(uint64_t offset = 0, uint64_t length = 0) const {
    LockArguments arguments = request(offset, length);
    arguments.block = true;
    return arguments;
  }
  Stat lock(const ClientHost& host, const LockArguments& arguments) {
    return from(host).call(proc::lock, arguments)->status;
  }
  Stat unlock(const ClientHost& host) {
    return from(host).call(proc::unlock, {{}, request().lock})->status;
  }
  size_t entries() const { return manager->report(std::nullopt, 0).total; }

  /// Exports `held` too, and makes `file` the one in that.
  void use_held_file() {
    const fs::ExportOptions second{
        .path = "/held", .squash = nfs3::test::own_squash(), .custom_backend = held};
    service->prepare_exports({usual_export(), second})();
    nfs3::test::Nfs nfs(url.to_string(), {.source = one.address});
    file = nfs.find(nfs.mount("/held"), "file");
  }
  /// The answer goes to `statuses`.
  template <class A>
  void send(const ClientHost& host, const Procedure<A, Results>& procedure,
            const std::type_identity_t<A>& arguments) {
    from(host).call_async(procedure, arguments, [this](const Result<Results>& result) {
      statuses.put(result ? result->status : Stat::failed);
    });
  }
  bool has_calls(size_t count) {
    return eventually([&] { return svc::Inspector(*server).calls(99).size() == count; });
  }
  bool has_suspended_calls(ptrdiff_t count) {
    return eventually([&] {
      return std::ranges::count(svc::Inspector(*server).calls(99), "a lock or another call",
                                &svc::CallReport::waiting_for) == count;
    });
  }
  void set_access_list(const svc::AccessList& access) {
    svc::Inspector(*server).set_access_list(access);
    manager->offer({url});
  }
  /// Datagrams to one port are taken in order, so the second host's answer marks the end of the
  /// wait.
  bool is_answered_on_udp(const Address& host, const Address& answered_host) const {
    UdpCaller caller = udp_from(host);
    caller.send(proc::sm_stat, {});
    udp_from(answered_host).call(proc::sm_stat, {}).value();
    return caller.has_reply(0ms);
  }

  const std::shared_ptr<HeldBackend> held = std::make_shared<HeldBackend>();
  Mailbox<Stat> statuses;
  std::chrono::milliseconds stuck_timeout = 1h;
  ClientHost one{"127.0.77.2", free_port()};
  ClientHost two{"127.0.77.3", one.port};
  std::optional<nfs::Service> service;
  std::optional<Server> server;
  std::optional<nfs::LockManager> manager;
  Url url{"tcp", server_host, free_port()};
  nfs3::Handle file;
  std::map<const ClientHost*, Client> connections;
};

boost::test_tools::assertion_result runs_as_root(boost::unit_test::test_unit_id /*test*/) {
  return fs::acts_as_callers();
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(lock_manager, WithManager)

BOOST_AUTO_TEST_CASE(a_denial_names_the_holder) {
  BOOST_TEST(lock(one, request(10, 5)) == Stat::granted);
  BOOST_TEST(lock(two, request(14, 0)) == Stat::denied);
  // Another host behind the same address is another owner.
  BOOST_TEST(lock(one, request(14, 0, "other")) == Stat::denied);
  const TestResults found = *from(two).call(proc::test, {{"c"}, false, request().lock});
  BOOST_TEST((found.status == Stat::denied && found.cookie.value == "c"));
  BOOST_TEST((found.holder.exclusive && found.holder.svid == 7 && found.holder.offset == 10 &&
              found.holder.length == 5));
  BOOST_TEST(from(one).call(proc::test, {{}, true, request().lock})->status == Stat::granted);

  const nfs::LockEntry entry = manager->report(one.address, 1).entries.at(0);
  BOOST_TEST((entry.client == one.address && entry.client_name == "host" &&
              entry.path == exported / "file" && entry.lock.range == fs::ByteRange{10, 14}));
  BOOST_TEST(manager->report(two.address, 1).total == 0U);
}

BOOST_AUTO_TEST_CASE(bad_requests_get_their_errors) {
  BOOST_TEST(lock(one, request(uint64_t{1} << 63, 1)) == Stat::fbig);
  BOOST_TEST(lock(one, request(2, UINT64_MAX)) == Stat::fbig);
  BOOST_TEST(lock(one, request(0, 0, std::string(256, 'x').c_str())) == Stat::denied_nolocks);
  LockArguments forged = request();
  forged.lock.file.data[file.size - 1] ^= std::byte{1};
  BOOST_TEST(lock(one, forged) == Stat::stale_fh);
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(the_exports_rules_hold) {
  BOOST_TEST(lock(one, request(0, 1)) == Stat::granted);
  fs::ExportOptions strict = usual_export();
  strict.read_only = true;
  strict.secure = true;
  strict.allow = {Network::parse("127.0.77.2")};
  service->prepare_exports({strict})();
  LockArguments shared = request(1, 1);
  shared.exclusive = false;
  BOOST_TEST(lock(two, shared) == Stat::failed);
  BOOST_TEST(udp_from(one.address).call(proc::lock, shared).value().status == Stat::failed);
  BOOST_TEST(lock(one, request(1, 1)) == Stat::failed);
  BOOST_TEST(lock(one, shared) == Stat::granted);
  BOOST_TEST(entries() == 2U);
  BOOST_TEST(unlock(one) == Stat::granted);
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(a_waiter_is_called_back_from_the_address_that_it_knows) {
  lock(one, request());
  BOOST_TEST(lock(two, waiting(3, 4)) == Stat::blocked);
  unlock(one);
  const auto [granted, source] = two.grants.take();
  BOOST_TEST(source.host() == server_host);
  BOOST_TEST((encoded(granted.exclusive, granted.lock) == encoded(true, waiting(3, 4).lock)));
  BOOST_TEST(lock(one, request()) == Stat::denied);
}

BOOST_AUTO_TEST_CASE(a_refused_grant_passes_to_the_next_waiter) {
  lock(one, request(0, 0, "other"));
  two.answer = Stat::denied;
  lock(two, waiting());
  lock(one, waiting());
  from(one).call(proc::unlock, {{}, request(0, 0, "other").lock}).value();
  two.grants.take();
  one.grants.take();
  BOOST_TEST((manager->report(std::nullopt, 9).entries.at(0).client == one.address));
}

BOOST_AUTO_TEST_CASE(a_cancelled_wait_gets_nothing) {
  lock(one, request());
  lock(two, waiting());
  const CancelArguments cancel{{}, true, true, request().lock};
  BOOST_TEST(from(two).call(proc::cancel, cancel)->status == Stat::granted);
  BOOST_TEST(from(two).call(proc::cancel, cancel)->status == Stat::denied);
  unlock(one);
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(messages_are_answered_by_calls) {
  fs::ExportOptions open = usual_export();
  open.secure = false;
  service->prepare_exports({open})();
  lock(one, request());
  UdpCaller caller = udp_from(two.address);
  caller.call(proc::locking<LockArguments, xdr::Void>(7, "LOCK_MSG"), waiting()).value();
  const Results blocked = two.responses.take();
  BOOST_TEST((blocked.status == Stat::blocked && blocked.cookie.value == "cookie"));
  unlock(one);
  const Results refusal{two.grants.take().first.cookie, Stat::denied};
  from(one).call(proc::granted_response, refusal).value();
  BOOST_TEST(entries() == 1U);
  caller.call(proc::granted_response, refusal).value();
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(shares_exclude_each_other_until_they_are_freed) {
  const ShareArguments writer{{}, {{"host"}, file, {"owner"}, share_write, share_write}};
  BOOST_TEST(from(one).call(proc::share, writer)->status == Stat::granted);
  BOOST_TEST(from(two).call(proc::share, writer)->status == Stat::denied);
  BOOST_TEST(from(one).call(proc::unshare, writer)->status == Stat::granted);
  BOOST_TEST(from(two).call(proc::share, writer)->status == Stat::granted);
  BOOST_TEST(from(two).call(proc::nm_lock, request())->status == Stat::granted);
  from(one).call(proc::free_all, {{"host"}}).value();
  BOOST_TEST(entries() == 2U);
  from(two).call(proc::free_all, {{"host"}}).value();
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(a_restart_frees_only_that_hosts_earlier_locks) {
  lock(one, request(0, 1));
  lock(one, request(1, 1, "neighbour"));
  lock(two, request(2, 1));
  LockArguments newer = request(3, 1);
  newer.lock.svid = 8;
  newer.state = 5;
  lock(one, newer);
  from(one).call(proc::sm_notify, {{"HOST.example"}, 5}).value();
  std::set<uint64_t> left;
  for (const nfs::LockEntry& entry : manager->report(std::nullopt, 9).entries) {
    left.insert(entry.lock.range.first);
  }
  BOOST_TEST((left == std::set<uint64_t>{1, 2, 3}));
  from(two).call(proc::sm_notify, {{"another name"}, 5}).value();
  BOOST_TEST(entries() == 2U);
}

BOOST_AUTO_TEST_CASE(only_root_speaks_for_a_host, *boost::unit_test::precondition(runs_as_root)) {
  lock(one, request());
  UdpCaller user = udp_from(one.address);
  user.call(proc::sm_notify, {{"host"}, 5}).value();
  user.call(proc::free_all, {{"host"}, 5}).value();
  user.call(proc::monitor_event, {{{one.address.host()}, 5}}).value();
  BOOST_TEST(entries() == 1U);
}

BOOST_AUTO_TEST_CASE(clients_hear_of_a_restart_and_reclaim) {
  lock(one, request());
  lock(two, request());
  start();
  const StateChange notice = one.notices.take();
  BOOST_TEST(notice.name.value == server_host);
  BOOST_TEST((manager->report(std::nullopt, 0).clients == std::vector{one.address}));
  LockArguments reclaim = request();
  reclaim.reclaim = true;
  BOOST_TEST(lock(two, request()) == Stat::denied_grace_period);
  BOOST_TEST(from(two).call(proc::test, {{}, true, request().lock})->status ==
             Stat::denied_grace_period);
  BOOST_TEST(lock(two, reclaim) == Stat::denied);
  BOOST_TEST(lock(one, reclaim) == Stat::granted);
  // Its own notice, come back from a client on the same machine, frees nothing.
  from(one).call(proc::sm_notify, {{"host"}, notice.state}).value();
  BOOST_TEST(entries() == 1U);

  start(50ms);
  BOOST_TEST(one.notices.take().state != notice.state);
  BOOST_TEST(eventually([&] { return lock(two, request()) == Stat::granted; }));
  BOOST_TEST(lock(one, reclaim) == Stat::denied);
}

BOOST_AUTO_TEST_CASE(an_operator_releases_a_dead_client_for_good) {
  lock(one, request());
  lock(two, waiting());
  BOOST_TEST(manager->release(one.address).value() == 1U);
  two.grants.take();
  BOOST_TEST(!manager->release(one.address));
  start();
  BOOST_TEST((manager->report(std::nullopt, 0).clients == std::vector{two.address}));
}

BOOST_AUTO_TEST_CASE(the_portmapper_knows_the_server_and_takes_no_other) {
  UdpCaller caller(one.address, at(server_host, one.port));
  for (const uint32_t program :
       {nfs3::nfs_program, nfs3::mount_program, nlm_program, nsm_program}) {
    BOOST_TEST(caller.call(portmap::getport, {program, 1, IPPROTO_TCP}).value() == *url.port);
  }
  BOOST_TEST(caller.call(portmap::getport, {nsm_program, 1, IPPROTO_UDP}).value() == *url.port);
  BOOST_TEST(caller.call(portmap::getport, {nfs3::nfs_program, 3, IPPROTO_UDP}).value() == 0U);
  BOOST_TEST(!udp_from(one.address).call(nfs3::proc::null, {}));
  BOOST_TEST(caller.call(portmap::getaddr(4), {nlm_program, 4, {"tcp"}}).value().value ==
             universal_address(at(server_host, *url.port)));
  BOOST_TEST(caller.call(portmap::getversaddr, {nlm_program, 3, {"tcp"}}).value().value == "");

  const Client root("tcp://" + at(server_host, one.port).to_string(), {.source = one.address});
  BOOST_TEST(!*root.call(portmap::set<portmap::Mapping>(2), {1234, 1, IPPROTO_TCP, 99}));
  BOOST_TEST(!*root.call(portmap::unset<portmap::Binding>(3), {nlm_program, 4}));
  BOOST_TEST(root.call(portmap::dump<portmap::Mapping>(2))->items.size() == 12U);
  BOOST_TEST(manager->obstacle(at("127.0.77.4")).ends_with("add tcp://127.0.77.4"));
}

BOOST_AUTO_TEST_CASE(nothing_goes_to_a_host_that_is_not_allowed) {
  lock(one, request());
  lock(two, waiting());
  server->set_allowed({Network::parse("127.0.77.2")});
  manager->offer({url});
  UdpCaller outsider = udp_from(two.address);
  outsider.send(proc::sm_stat, {});
  // What is no call gets no answer either, so the first one is that to the call.
  UdpCaller insider = udp_from(one.address);
  insider.send_raw(encoded(uint32_t{9}, rpc::MsgType::reply, std::array<uint32_t, 8>{}));
  insider.send_raw(encoded(uint32_t{9}, rpc::MsgType::call, std::array<uint32_t, 2000>{}));
  BOOST_TEST(!insider.call(proc::sm_stat, {}).value().failed);
  BOOST_TEST(!outsider.has_reply(0ms));

  // The grant is taken back, since its client cannot hear of it.
  unlock(one);
  BOOST_TEST(eventually([&] { return entries() == 0; }));
  BOOST_TEST(two.grants.size() == 0U);
}

BOOST_AUTO_TEST_CASE(a_denied_host_can_only_find_the_port_at_which_it_is_refused) {
  lock(two, request());
  const std::vector<Network> all{Network::parse("127.0.77.0/29")};
  set_access_list({all, {Network::parse("127.0.77.3")}, all});
  udp_from(two.address).send(proc::sm_notify, {{"host"}, 5});
  BOOST_TEST(!is_answered_on_udp(two.address, one.address));

  const std::string portmapper = "tcp://" + at(server_host, one.port).to_string();
  const ClientOptions options{.credential = Credential::of_process(), .source = two.address};
  const Client revoked(portmapper, options);
  BOOST_TEST(*revoked.call(portmap::getport, {nlm_program, 4, IPPROTO_TCP}) == *url.port);
  BOOST_TEST(revoked.call(portmap::getaddr(4), {nlm_program, 4, {"tcp"}})->value ==
             universal_address(at(server_host, *url.port)));
  BOOST_TEST(!revoked.call(portmap::dump<portmap::Mapping>(2)));
  BOOST_TEST(!revoked.call(portmap::dump<portmap::Binding>(3)));
  BOOST_TEST(!revoked.call(proc::sm_stat, {}));
  BOOST_TEST(!revoked.call(proc::sm_notify, {{"host"}, 5}));
  BOOST_TEST(!revoked.call(proc::free_all, {{"host"}}));
  BOOST_TEST(revoked.call(proc::unlock, {{}, request().lock})->status == Stat::failed);
  BOOST_TEST(entries() == 1U);

  set_access_list({all, {Network::parse("127.0.77.3")}});
  BOOST_CHECK_THROW(
      Client(portmapper, options).call(portmap::getport, {}, {.timeout = 200ms}).value(), Error);
}

// The access list allows more than the exports admit, as it does when a rule has a host name.
BOOST_AUTO_TEST_CASE(datagrams_and_calls_are_only_for_hosts_with_a_record_or_an_export) {
  fs::ExportOptions narrow = usual_export();
  narrow.allow = {Network::parse("127.0.77.2")};
  service->prepare_exports({narrow})();
  BOOST_TEST(!is_answered_on_udp(two.address, one.address));
  constexpr auto lock_message = proc::locking<LockArguments, xdr::Void>(7, "LOCK_MSG");
  from(two).call(lock_message, request()).value();
  from(one).call(lock_message, request()).value();
  BOOST_TEST(one.responses.take().status == Stat::granted);
  BOOST_TEST(two.responses.size() == 0U);

  narrow.allow = {Network::parse("127.0.77.3")};
  service->prepare_exports({narrow})();
  BOOST_TEST(is_answered_on_udp(one.address, two.address));
}

BOOST_AUTO_TEST_CASE(nothing_passes_a_lock_that_is_suspended) {
  use_held_file();
  held->opening = HeldBackend::Opening::suspends;
  send(one, proc::lock, request());
  send(one, proc::unlock, {{}, request().lock});
  BOOST_TEST(has_suspended_calls(2));
  held->wakers.take()();
  BOOST_TEST((statuses.take() == Stat::granted && statuses.take() == Stat::granted));
  BOOST_TEST(entries() == 0U);

  send(two, proc::lock, request());
  held->wakers.take()();
  BOOST_TEST(statuses.take() == Stat::granted);
  send(one, proc::lock, waiting());
  send(one, proc::cancel, {{}, true, true, request().lock});
  BOOST_TEST(has_suspended_calls(2));
  // A reload does not cost either call its place.
  service->prepare_exports({{.path = "/held",
                             .squash = nfs3::test::own_squash(),
                             .secure = false,
                             .custom_backend = held}})();
  held->wakers.take()();
  BOOST_TEST(statuses.take() == Stat::blocked);
  BOOST_TEST(statuses.take() == Stat::granted);
  BOOST_TEST(entries() == 1U);
}

BOOST_AUTO_TEST_CASE(calls_of_a_closed_connection_change_nothing) {
  use_held_file();
  BOOST_TEST(lock(one, request(0, 1)) == Stat::granted);
  held->opening = HeldBackend::Opening::suspends;
  send(one, proc::lock, request(5, 1));
  send(one, proc::unlock, {{}, request(0, 1).lock});
  BOOST_TEST(has_suspended_calls(2));
  connections.clear();
  BOOST_TEST(has_calls(1));
  held->wakers.take()();
  BOOST_TEST(has_calls(0));
  BOOST_TEST_REQUIRE(entries() == 1U);
  BOOST_TEST(manager->report(std::nullopt, 1).entries.at(0).lock.range.first == 0U);
}

BOOST_AUTO_TEST_CASE(a_hung_file_system_is_reported_and_holds_up_no_other) {
  stuck_timeout = 100ms;
  start();
  const LockArguments elsewhere = request();
  use_held_file();
  held->opening = HeldBackend::Opening::hangs;
  send(one, proc::lock, request());
  BOOST_TEST(eventually([&] {
    return std::ranges::count(svc::Inspector(*server).stuck_domains(), "the storage of /held",
                              &svc::StuckDomain::storage) == 1;
  }));
  BOOST_TEST(lock(one, elsewhere) == Stat::granted);
  send(one, proc::cancel, {{}, true, true, request().lock});
  BOOST_TEST(unlock(one) == Stat::denied_grace_period);
  // The CANCEL has been turned away too, and must not look as if it had succeeded.
  BOOST_TEST(has_calls(1));
  BOOST_TEST(statuses.size() == 0U);
  held->recover();
  BOOST_TEST(statuses.take() == Stat::granted);
  BOOST_TEST(unlock(one) == Stat::granted);
  BOOST_TEST(entries() == 1U);
}

BOOST_AUTO_TEST_CASE(what_stands_in_the_way_is_named) {
  nfs::Service other({.state_directory = state});
  other.prepare_exports({usual_export()})();
  nfs::LockManager second(other, *server, {state, 1h, one.port});
  BOOST_TEST(lock(one, request()) == Stat::denied_grace_period);
  second.offer({url});
  BOOST_TEST(second.obstacle(at(server_host)).starts_with("another server uses"));
  BOOST_TEST(lock(one, request()) == Stat::denied_nolocks);
  manager->offer({{"rdma+tcp", server_host, 1}});
  BOOST_TEST(manager->obstacle(at(server_host)).ends_with("add a tcp:// listener"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nlm
