// A lock manager and two hosts, all on loopback addresses, with portmappers on a free port.
#include "rdmarpc/lock_manager.h"

#include <poll.h>

#include <set>

#include "base/address.h"
#include "programs/nlm/outbox.h"
#include "programs/nlm/portmap_protocol.h"
#include "programs/nlm/portmapper.h"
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
                                             {nsm_program, nsm_version, "udp", here}})) {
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

struct WithManager : nfs3::test::Scratch {
  WithManager() {
    set_log_level(LogLevel::off);
    nfs3::test::write_file(exported / "file", "data");
    start();
  }
  ~WithManager() { set_log_level(LogLevel::warning); }

  fs::ExportOptions usual_export() const {
    return {.path = exported, .squash = nfs3::test::own_squash()};
  }

  void start(std::chrono::milliseconds grace_period = 1h) {
    connections.clear();
    manager.reset();
    server.reset();
    service.emplace(nfs::ServiceOptions{.state_directory = state});
    service->prepare_exports({usual_export()})();
    server.emplace(ServerOptions{.allow = {Network::parse("127.0.77.0/29")}, .shards = 1});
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

  ClientHost one{"127.0.77.2", 0};
  ClientHost two{"127.0.77.3", one.port};
  std::optional<nfs::Service> service;
  std::optional<Server> server;
  std::optional<nfs::LockManager> manager;
  Url url{"tcp", server_host, 0};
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

BOOST_AUTO_TEST_CASE(what_stands_in_the_way_is_named) {
  nfs::LockManager second(*service, *server, {state, 1h, one.port});
  BOOST_TEST(lock(one, request()) == Stat::denied_grace_period);
  second.offer({url});
  BOOST_TEST(second.obstacle(at(server_host)).starts_with("another server uses"));
  BOOST_TEST(lock(one, request()) == Stat::denied_nolocks);
  manager->offer({{"rdma+tcp", server_host, 1}});
  BOOST_TEST(manager->obstacle(at(server_host)).ends_with("add a tcp:// listener"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nlm
