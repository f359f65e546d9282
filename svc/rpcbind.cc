#include "svc/rpcbind.h"

#include <rpc/rpc.h>
#include <sys/un.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "base/address.h"
#include "base/fd.h"
#include "base/log.h"
#include "rdmarpc/transport_traits.h"

namespace rdmarpc::svc {
namespace {

using Entry = RpcbindRegistration::Entry;

constexpr int patience_seconds = 3;

template <class F>
xdrproc_t as_xdrproc(F* function) {
  return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(function));
}

/// Whether it is certain that nothing on this machine listens there. A bind() tells
/// without sending anything.
bool nobody_listens(const Address& address) {
  const Fd probe(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(probe.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
  return ::bind(probe.get(), address.data(), address.size()) == 0 || errno == EADDRNOTAVAIL;
}

/// Decides whether conflicting entries belong to a server that is gone.
class LivenessProbe {
 public:
  LivenessProbe(const std::vector<Url>& listeners, const std::vector<Entry>& existing)
      : listeners_(listeners), existing_(existing) {}

  bool is_replaceable(const Entry& entry) const {
    if (entry.netid.starts_with("tcp")) {
      return is_vacant(entry, true);
    }
    // Neither UDP nor an RDMA device is probed. Their entries count as dead if their server's TCP
    // entries do.
    const auto sibling = [&](const Entry& other) {
      return other.program == entry.program && other.version == entry.version &&
             other.netid.starts_with("tcp");
    };
    if (std::ranges::none_of(existing_, sibling)) {
      return entry.netid.starts_with("rdma") && is_vacant(entry, false);
    }
    return std::ranges::all_of(
        existing_, [&](const Entry& other) { return !sibling(other) || is_vacant(other, true); });
  }

 private:
  // An address that we listen on ourselves cannot be another live server's.
  bool is_vacant(const Entry& entry, bool tcp) const {
    const std::optional<Address> address = parse_universal(entry.address);
    if (!address) {
      return false;
    }
    const bool ours = std::ranges::any_of(listeners_, [&](const Url& url) {
      const TransportTraits& traits = transport_traits(url.scheme);
      const std::optional<Address> own = Address::parse(url.host, url.port.value_or(0));
      return own && (tcp ? traits.uses_tcp_sockets : traits.is_rdma) &&
             share_a_port(*own, *address);
    });
    return ours || (tcp && nobody_listens(*address));
  }

  const std::vector<Url>& listeners_;
  const std::vector<Entry>& existing_;
};

std::vector<Entry> entries_for(const std::vector<RpcbindRegistration::ProgramVersion>& programs,
                               const std::vector<Url>& listeners) {
  std::vector<Entry> entries;
  const auto add = [&](const std::string& netid, const Address& address) {
    if (std::ranges::find(entries, netid, &Entry::netid) == entries.end()) {
      for (const auto& [program, version] : programs) {
        entries.push_back({program, version, netid, universal_address(address)});
      }
    }
  };
  for (const Url& url : listeners) {
    const std::optional<Address> address = Address::parse(url.host);
    if (address && url.port.value_or(0) != 0) {
      const std::string netid(transport_traits(url.scheme).netid);
      add(address->family() == AF_INET6 ? netid + "6" : netid, address->with_port(*url.port));
    }
  }
  return entries;
}

}  // namespace

class Rpcbind::Connection {
 public:
  Connection() : socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = _PATH_RPCBINDSOCK};
    const timeval timeout{patience_seconds, 0};
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (::connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) {
      const netbuf server{sizeof address, sizeof address, &address};
      client_.reset(clnt_vc_create(socket_.get(), &server, RPCBPROG, RPCBVERS, 0, 0));
    }
  }

  bool call(rpcproc_t procedure, xdrproc_t encode, void* arguments, xdrproc_t decode,
            void* results) {
    return client_ && clnt_call(client_.get(), procedure, encode, arguments, decode, results,
                                (timeval{patience_seconds, 0})) == RPC_SUCCESS;
  }

  bool change(rpcproc_t procedure, Entry entry) {
    std::string owner = std::to_string(::geteuid());
    rpcb map{entry.program, entry.version, entry.netid.data(), entry.address.data(), owner.data()};
    bool_t done = 0;
    return call(procedure, as_xdrproc(xdr_rpcb), &map, as_xdrproc(xdr_bool), &done) && done != 0;
  }

 private:
  struct Destroy {
    void operator()(CLIENT* client) const { clnt_destroy(client); }
  };

  Fd socket_;
  std::unique_ptr<CLIENT, Destroy> client_;
};

Rpcbind::Rpcbind() : connection_(std::make_unique<Connection>()) {}

Rpcbind::~Rpcbind() = default;

std::optional<std::vector<Entry>> Rpcbind::dump() {
  rpcblist* list = nullptr;
  const bool answered = connection_->call(RPCBPROC_DUMP, as_xdrproc(xdr_void), nullptr,
                                          as_xdrproc(xdr_rpcblist_ptr), static_cast<void*>(&list));
  std::vector<Entry> entries;
  for (const rpcblist* item = list; item != nullptr; item = item->rpcb_next) {
    const rpcb& map = item->rpcb_map;
    entries.push_back({map.r_prog, map.r_vers, map.r_netid, map.r_addr});
  }
  xdr_free(as_xdrproc(xdr_rpcblist_ptr), static_cast<void*>(&list));
  return answered ? std::optional(entries) : std::nullopt;
}

bool Rpcbind::set(const Entry& entry) { return connection_->change(RPCBPROC_SET, entry); }

bool Rpcbind::unset(const Entry& entry) { return connection_->change(RPCBPROC_UNSET, entry); }

bool is_replaceable(const Entry& entry, const std::vector<Entry>& existing,
                    const std::vector<Url>& listeners) {
  return LivenessProbe(listeners, existing).is_replaceable(entry);
}

RpcbindRegistration::RpcbindRegistration(std::vector<ProgramVersion> programs,
                                         const std::vector<Url>& listeners)
    : programs_(std::move(programs)) {
  update(listeners);
}

void RpcbindRegistration::update(const std::vector<Url>& listeners) {
  Rpcbind rpcbind;
  const std::optional<std::vector<Entry>> existing = rpcbind.dump();
  if (!existing) {
    log(LogLevel::info, "no rpcbind is running, so nothing is registered there");
    return;
  }
  std::erase_if(entries_,
                [&](const Entry& own) { return std::ranges::count(*existing, own) == 0; });
  const auto give_up = [&] {
    for (const Entry& own : std::exchange(entries_, {})) {
      rpcbind.unset(own);
    }
  };
  const LivenessProbe probe(listeners, *existing);
  std::vector<Entry> dead;
  for (const Entry& entry : *existing) {
    if (std::ranges::count(entries_, entry) != 0 ||
        std::ranges::none_of(programs_, [&](const ProgramVersion& one) {
          return one.program == entry.program && one.version == entry.version;
        })) {
      continue;
    }
    if (!probe.is_replaceable(entry)) {
      log(LogLevel::warning,
          "not registering with rpcbind: another server has program {} version {} on {} at {}; "
          "tell clients the ports, or if it is gone run 'rpcinfo -d {} {}'",
          entry.program, entry.version, entry.netid, entry.address, entry.program, entry.version);
      give_up();
      return;
    }
    dead.push_back(entry);
  }

  const std::vector<Entry> wanted = entries_for(programs_, listeners);
  for (const Entry& own : std::exchange(entries_, {})) {
    (std::ranges::count(wanted, own) != 0 ? entries_ : dead).push_back(own);
  }
  for (const Entry& entry : dead) {
    rpcbind.unset(entry);
  }
  for (const Entry& entry : wanted) {
    if (std::ranges::count(entries_, entry) != 0) {
      continue;
    }
    if (!rpcbind.set(entry)) {
      log(LogLevel::warning,
          "rpcbind refuses program {} version {} on {}; tell clients the ports, or as root remove "
          "another user's old entry with 'rpcinfo -d {} {}'",
          entry.program, entry.version, entry.netid, entry.program, entry.version);
      give_up();
      return;
    }
    entries_.push_back(entry);
  }
}

RpcbindRegistration::~RpcbindRegistration() {
  if (entries_.empty()) {
    return;
  }
  Rpcbind rpcbind;
  // The kernel's NFS server may have replaced our entries, so remove only those that are unchanged.
  for (const Entry& entry : rpcbind.dump().value_or(std::vector<Entry>{})) {
    if (std::ranges::find(entries_, entry) != entries_.end()) {
      rpcbind.unset(entry);
    }
  }
}

}  // namespace rdmarpc::svc
