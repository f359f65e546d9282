#include "programs/gateway/gateway.h"

#include "base/address.h"
#include "base/log.h"
#include "programs/gateway/binding.h"
#include "programs/gateway/relay.h"
#include "programs/nfs3/mount_protocol.h"
#include "programs/nfs3/protocol.h"
#include "xprt/net/socket.h"

namespace rdmarpc::gateway {
namespace {

constexpr uint32_t lock_program = 100021;
/// The results of any NFSv3 procedure that returns no data fit in this size, even when RPCSEC_GSS
/// wraps them.
constexpr size_t small_results = 1024;

BoundedLog denial_log;

bool belongs_to_nfs3(uint32_t program, std::optional<uint32_t> version) {
  const bool in_version = version == nfs3::nfs_version;
  return program == lock_program || program == nfs3::acl_program ||
         (in_version && (program == nfs3::nfs_program || program == nfs3::mount_program));
}

void check_route(const Route& route, const Options& options) {
  const std::string url = escaped(route.upstream.to_string());
  if (route.version && !route.program) {
    throw InvalidArgument(fmt::format("the route to {} has a version; give its program too", url));
  }
  if (options.own_nfs3 && route.program && belongs_to_nfs3(*route.program, route.version)) {
    throw InvalidArgument(fmt::format(
        "the route to {} takes program {}, which belongs with the exports; leave out one or the "
        "other",
        url, *route.program));
  }
  for (const Route& earlier : std::span(options.routes.data(), &route)) {
    if (earlier.program == route.program && earlier.version == route.version) {
      throw InvalidArgument(fmt::format(
          "the routes to {} and {} take the same calls; leave one out, or give it a program",
          escaped(earlier.upstream.to_string()), url));
    }
  }
}

/// A client's connection has one relay for each upstream, and destroys this list as it closes.
struct ClientRelays {
  ~ClientRelays() {
    for (const std::shared_ptr<Relay>& relay : relays) {
      relay->client_left();
    }
  }

  void forward(const std::shared_ptr<Upstream>& upstream, Call call) {
    if (const auto found = std::ranges::find(relays, upstream.get(), &Relay::upstream);
        found != relays.end()) {
      (*found)->forward(std::move(call));
    } else if (std::shared_ptr<Relay> opened = Relay::open(upstream, call.peer())) {
      relays.emplace_back(std::move(opened))->forward(std::move(call));
    } else {
      call.close_connection({});
    }
  }

  std::vector<std::shared_ptr<Relay>> relays;
  /// The client is checked again only when the allow list has changed since this version.
  uint64_t admitted_by = 0;
};

}  // namespace

/// A Router checks each call and passes it to its upstream. The routes never change, so shards
/// share them without a lock.
class Router {
 public:
  explicit Router(const Options& options)
      : own_nfs3_(options.own_nfs3), reserved_port_(options.reserved_port), allow_(options.allow) {
    for (const Route& route : options.routes) {
      check_route(route, options);
      auto upstream = std::make_shared<Upstream>(route.upstream, options);
      const auto same = std::ranges::find(upstreams_, upstream->url(), &Upstream::url);
      entries_.push_back({route, same != upstreams_.end() ? *same : upstream});
      if (same == upstreams_.end()) {
        upstreams_.push_back(std::move(upstream));
      }
    }
  }

  bool empty() const { return entries_.empty(); }

  const std::shared_ptr<Upstream>* find(uint32_t program, uint32_t version) const {
    const Entry* best = nullptr;
    for (const Entry& entry : entries_) {
      if (entry.route.program.value_or(program) == program &&
          entry.route.version.value_or(version) == version &&
          (best == nullptr || entry.rank() > best->rank())) {
        best = &entry;
      }
    }
    const bool withheld = own_nfs3_ && belongs_to_nfs3(program, version);
    return best != nullptr && !withheld ? &best->upstream : nullptr;
  }

  void forward(Call call) const {
    const CallHeader& header = call.header();
    const std::shared_ptr<Upstream>* const upstream = find(header.program, header.version);
    if (upstream == nullptr) {
      call.fail_unserved();
      return;
    }
    const auto client = call.peer().state<ClientRelays>();
    if (!admits(*client, call.peer().address())) {
      denial_log(LogLevel::warning, "not forwarding for {}, which is not on the allow list",
                 call.peer().address().to_string());
      call.deny(AuthStat::tooweak);
    } else if (reserved_port_ && header.program == nfs3::mount_program &&
               header.procedure == nfs3::proc::mnt.number && !call.peer().is_privileged()) {
      // With the handle, the client could come back on RDMA, where it would get a reserved port.
      denial_log(LogLevel::warning, "not forwarding a mount for {}, whose port is not reserved",
                 call.peer().address().to_string());
      call.deny(AuthStat::tooweak);
    } else if (!has_sound_chunks(call)) {
      call.fail(AcceptStat::garbage_args);
    } else {
      client->forward(*upstream, std::move(call));
    }
  }

  void set_allowed(std::vector<Network> networks) {
    const std::lock_guard lock(allow_mutex_);
    allow_ = std::move(networks);
    ++allow_version_;
  }

  std::vector<UpstreamReport> reports() const {
    std::vector<UpstreamReport> reports;
    for (const std::shared_ptr<Upstream>& upstream : upstreams_) {
      UpstreamReport& report = reports.emplace_back(upstream->report());
      for (const Entry& entry : entries_) {
        if (entry.upstream == upstream) {
          report.routes.push_back(entry.route);
        }
      }
    }
    return reports;
  }

 private:
  struct Entry {
    int rank() const { return (route.program ? 1 : 0) + (route.version ? 1 : 0); }

    Route route;
    std::shared_ptr<Upstream> upstream;
  };

  bool admits(ClientRelays& client, const Address& address) const {
    if (client.admitted_by == allow_version_) {
      return true;
    }
    const std::lock_guard lock(allow_mutex_);
    if (allow_ && !is_among(address, *allow_)) {
      return false;
    }
    client.admitted_by = allow_version_;
    return true;
  }

  bool own_nfs3_;
  bool reserved_port_;
  mutable std::mutex allow_mutex_;
  std::optional<std::vector<Network>> allow_;
  std::atomic<uint64_t> allow_version_{1};
  std::vector<Entry> entries_;
  std::vector<std::shared_ptr<Upstream>> upstreams_;
};

namespace {

// The gateway does not know whether a call may run twice, so it treats a Session's calls as not
// idempotent. Other clients' retransmissions go upstream, to the server that knows.
RawProcedure forwarder(const std::shared_ptr<const Router>& router, std::string_view name = {},
                       size_t max_results = xdr::unbounded) {
  const auto storage_domain = [router](const CallHeader& header, Bytes /*arguments*/) {
    const std::shared_ptr<Upstream>* const upstream = router->find(header.program, header.version);
    return upstream != nullptr ? reinterpret_cast<uintptr_t>(upstream->get()) : 0;
  };
  const auto describe = [router](const CallHeader& header, Bytes /*arguments*/) {
    const std::shared_ptr<Upstream>* const upstream = router->find(header.program, header.version);
    return CallDescription{upstream != nullptr ? "the upstream " + (*upstream)->url().to_string()
                                               : ""};
  };
  return {.handler = [router](Call call) { router->forward(std::move(call)); },
          .name = std::string(name),
          .max_results = max_results,
          .idempotent = true,
          .any_credential = true,
          .once_in_sessions = true,
          .storage_domain = storage_domain,
          .describe = describe,
          // The calls of other programs than NFS come through the catch-all, which has no name.
          .may_long_poll = name.empty()};
}

// A READ returns at most `count` bytes. A body that RPCSEC_GSS has wrapped may start like
// READ3args, but it does not end where they do, so it gets no bound.
size_t bound_read_results(Bytes arguments) {
  xdr::Decoder decoder(arguments);
  xdr::Opaque file;
  uint64_t offset = 0;
  uint32_t count = 0;
  const bool is_plain_read = decoder(file, offset, count) && decoder.rest().empty();
  return is_plain_read ? small_results + xdr::padded(size_t{count}) : xdr::unbounded;
}

// The procedures are added one by one, so that those which change something use the reply cache,
// and so that a TCP client's small calls reserve no pool memory.
Program make_nfs3(const std::shared_ptr<Router>& router) {
  namespace proc = nfs3::proc;
  Program program("nfs", nfs3::nfs_program, nfs3::nfs_version);
  const auto add = [&](const auto& known) {
    const bool is_small = known.max_results.stream <= proc::small && known.max_results.bulk == 0;
    RawProcedure procedure =
        forwarder(router, known.name, is_small ? small_results : xdr::unbounded);
    procedure.idempotent = known.idempotent;
    procedure.once_in_sessions = false;
    procedure.retransmits_on_open_connection = true;
    if (known.number == proc::read.number) {
      procedure.bound_results = bound_read_results;
    }
    program.add(known.number, std::move(procedure));
  };
  std::apply(
      [&](const auto&... known) { (add(known), ...); },
      std::tie(proc::null, proc::getattr, proc::setattr, proc::lookup, proc::access, proc::readlink,
               proc::read, proc::write, proc::create, proc::mkdir, proc::symlink, proc::mknod,
               proc::remove, proc::rmdir, proc::rename, proc::link, proc::readdir,
               proc::readdirplus, proc::fsstat, proc::fsinfo, proc::pathconf, proc::commit));
  return program;
}

Program make_nfs4(const std::shared_ptr<Router>& router) {
  Program program("nfs", nfs3::nfs_program, 4);
  program.add(0, forwarder(router, "NULL"));
  program.add(1, forwarder(router, "COMPOUND"));
  return program;
}

}  // namespace

Gateway::Gateway(const Options& options) : router_(std::make_shared<Router>(options)) {
  if (options.reply_timeout.count() <= 0) {
    throw InvalidArgument("the time to wait for an upstream's reply must be more than 0");
  }
  if (options.reserved_port && !xprt::may_take_reserved_port()) {
    throw Error(
        "a reserved source port needs privilege; grant CAP_NET_BIND_SERVICE, or have the upstream "
        "accept any port");
  }
}

void Gateway::add_to(Server& server) const {
  for (Program& program : programs()) {
    server.add(std::move(program));
  }
  if (!router_->empty()) {
    server.set_catch_all(forwarder(router_));
  }
}

std::vector<Program> Gateway::programs() const {
  std::vector<Program> programs;
  if (forwards(nfs3::nfs_program, 3)) {
    programs.push_back(make_nfs3(router_));
  }
  if (forwards(nfs3::nfs_program, 4)) {
    programs.push_back(make_nfs4(router_));
  }
  return programs;
}

bool Gateway::forwards(uint32_t program, uint32_t version) const {
  return router_->find(program, version) != nullptr;
}

bool Gateway::takes_nfs3() const {
  return forwards(nfs3::nfs_program, nfs3::nfs_version) ||
         forwards(nfs3::mount_program, nfs3::mount_version);
}

void Gateway::set_allowed(std::vector<Network> networks) const {
  router_->set_allowed(std::move(networks));
}

std::vector<UpstreamReport> Gateway::upstreams() const { return router_->reports(); }

}  // namespace rdmarpc::gateway
