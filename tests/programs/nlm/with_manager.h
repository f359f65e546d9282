// A lock manager and two hosts, all on loopback addresses, with portmappers on a free port.
#pragma once

#include <poll.h>

#include <random>
#include <set>

#include "base/address.h"
#include "programs/nlm/outbox.h"
#include "programs/nlm/portmap_protocol.h"
#include "programs/nlm/portmapper.h"
#include "rdmarpc/fs/backend.h"
#include "rdmarpc/lock_manager.h"
#include "rdmarpc/log.h"
#include "rpc/message.h"
#include "svc/inspection/inspector.h"
#include "tests/programs/nfs3/support.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nlm {

inline std::ostream& operator<<(std::ostream& out, Stat status) {
  return out << "Stat " << static_cast<int>(status);
}

using namespace std::chrono_literals;
using rdmarpc::test::eventually;
using rdmarpc::test::Mailbox;

inline constexpr const char* server_host = "127.0.77.1";

inline Address at(const char* host, uint16_t port = 0) {
  return Address::parse(host, port).value();
}

/// A port that is free on every address, for TCP and UDP. The kernel's own choice holds for only
/// one socket, so this lies below the ports that it gives to other sockets meanwhile.
inline uint16_t free_port() {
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

inline boost::test_tools::assertion_result runs_as_root(boost::unit_test::test_unit_id /*test*/) {
  return fs::acts_as_callers();
}

}  // namespace rdmarpc::nlm
