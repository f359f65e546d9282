#include "programs/nlm/status_monitor.h"

#include <strings.h>

#include <algorithm>

namespace rdmarpc::nlm {
namespace {

using ClientList = std::vector<std::shared_ptr<fs::StateClient>>;

constexpr std::chrono::seconds monitor_patience{30};

/// One of the two may lack its domain.
bool is_same_host_name(const std::string& first, const std::string& second) {
  const auto without_domain = [](const std::string& name) {
    return name.substr(0, name.find('.'));
  };
  return ::strcasecmp(first.c_str(), second.c_str()) == 0 ||
         ::strcasecmp(without_domain(first).c_str(), second.c_str()) == 0 ||
         ::strcasecmp(first.c_str(), without_domain(second).c_str()) == 0;
}

ClientList clients_at(const fs::LockState& state, const Address& host) {
  ClientList clients = state.clients.at(host);
  std::erase_if(clients, [](const auto& client) { return client->id.protocol != protocol_name; });
  return clients;
}

// A host may report a restart only for its own address. The name chooses among several clients at
// that address, but may differ from the name in their calls.
ClientList clients_meant(const fs::LockState& state, const Peer& peer, const Text& name) {
  ClientList clients = clients_at(state, peer.address());
  const auto is_other = [&](const auto& client) {
    return !is_same_host_name(client->id.name, name.value);
  };
  if (!std::ranges::all_of(clients, is_other)) {
    std::erase_if(clients, is_other);
  }
  const auto needs_privilege = [](const auto& client) { return client->is_privileged.load(); };
  if (!peer.is_privileged() && std::erase_if(clients, needs_privilege) != 0) {
    static BoundedLog refusals;
    refusals(LogLevel::warning, "{} says that its host has restarted, but the port is not reserved",
             peer.address().to_string());
  }
  return clients;
}

/// The state that the clients have taken since their restart, which has the number `current`,
/// stays.
void release_earlier(fs::LockState& state, const ClientList& clients,
                     std::optional<uint32_t> current) {
  // If this machine is a client too, it hears the server's own announcement.
  if (clients.empty() || current == state.clients.start_number()) {
    return;
  }
  const size_t released =
      state.locks.release([&](const fs::StateClient& client, uint32_t incarnation) {
        return (incarnation == 0 || incarnation != current) &&
               std::ranges::any_of(clients, [&](const auto& one) { return one.get() == &client; });
      });
  if (released != 0) {
    static BoundedLog restarts;
    restarts(LogLevel::info, "{} has restarted; locks released: {}",
             clients.front()->id.address.host(), released);
  }
}

MonitorId monitor_id(const std::string& client, const std::string& server) {
  return {{client}, {server}, nlm_program, nlm_version, proc::monitor_event.number};
}

template <class A, class R>
HostCall call_to_host_monitor(const Procedure<A, R>& procedure, const A& arguments) {
  const Address loopback = *Address::parse("127.0.0.1");
  return {.route = {loopback, loopback},
          .program = procedure.program,
          .version = procedure.version,
          .procedure = procedure.number,
          .arguments = encoded(arguments),
          .is_local = true,
          .patience = monitor_patience};
}

}  // namespace

void take_monitor_event(fs::LockState& state, const Peer& peer, const MonitorEvent& event) {
  const std::optional<Address> host = Address::parse(event.change.name.value);
  if (host && peer.address().is_loopback() && peer.is_privileged()) {
    release_earlier(state, clients_at(state, *host), event.change.state);
  }
}

void take_free_all(fs::LockState& state, const Peer& peer, const StateChange& change) {
  release_earlier(state, clients_meant(state, peer, change.name), std::nullopt);
}

Program make_nsm_program(const std::shared_ptr<Core>& core) {
  Program program("nsm", nsm_program, nsm_version);
  // This monitor does not serve the host's kernel. An answer would keep rpc.statd from starting.
  program.add(proc::sm_null, [](Call& call, xdr::Void) {
    if (call.peer().address().is_loopback()) {
      call.fail(AcceptStat::prog_unavail);
    }
    return xdr::Void{};
  });
  program.add(proc::sm_stat, [core](Call& call, const Text& /*name*/) {
    const fs::LockState* state = core->state();
    return state == nullptr || denies(*core, call)
               ? MonitorResults{true}
               : MonitorResults{false, state->clients.start_number()};
  });
  program.add(
      proc::sm_notify,
      [core](Call& call, const StateChange& change) {
        if (fs::LockState* state = core->state(); state != nullptr && !denies(*core, call)) {
          release_earlier(*state, clients_meant(*state, call.peer(), change.name), change.state);
        }
        return xdr::Void{};
      },
      Runs::on_worker);
  return program;
}

void announce_restart(Core& core) {
  fs::Clients& clients = core.state()->clients;
  if (!clients.in_grace()) {
    return;
  }
  std::set<std::pair<std::string, std::string>> told;
  for (const fs::ClientId& client : clients.list()) {
    const std::string server = client.server_address.host();
    if (client.protocol != protocol_name || !told.emplace(client.address.host(), server).second) {
      continue;
    }
    // A client knows the server by the address that it has mounted.
    core.outbox.send({
        .route = {client.server_address, client.address},
        .program = nsm_program,
        .version = nsm_version,
        .procedure = proc::sm_notify.number,
        .arguments = encoded(StateChange{{server}, clients.start_number()}),
        .patience = std::chrono::ceil<std::chrono::milliseconds>(
            clients.grace_left(fs::Clients::Clock::now())),
        .done =
            [host = client.address.host()](const Outcome& outcome) {
              static BoundedLog failures;
              if (!outcome.results) {
                failures(
                    LogLevel::warning,
                    "cannot tell {} of the restart, so it will lose its locks; check that it "
                    "is up and allowed, and that its rpcbind and rpc.statd can be reached on UDP",
                    host);
              }
            },
    });
  }
}

void HostMonitor::update(const std::string& instance) {
  if (std::exchange(instance_, instance) != instance) {
    watched_.clear();
  }
  if (instance.empty()) {
    return;
  }
  std::set<Pair> wanted;
  for (const fs::ClientId& client : core_.state()->clients.list()) {
    if (client.protocol == protocol_name) {
      wanted.emplace(client.address.host(), client.server_address.host());
    }
  }
  for (const Pair& pair : wanted) {
    if (watched_.erase(pair) == 0) {
      watch(pair);
    }
  }
  for (const auto& [client, server] : std::exchange(watched_, std::move(wanted))) {
    HostCall call = call_to_host_monitor(proc::sm_unmon, monitor_id(client, server));
    // A late UNMON could undo the next MON, so it is not retried.
    call.patience = {};
    core_.outbox.send(std::move(call));
  }
}

void HostMonitor::watch(const Pair& pair) {
  HostCall call =
      call_to_host_monitor(proc::sm_mon, MonitorArguments{monitor_id(pair.first, pair.second)});
  call.done = [host = pair.first](const Outcome& outcome) {
    MonitorResults results;
    if (!outcome.results || !xdr::Decoder(*outcome.results)(results) || results.failed) {
      static BoundedLog failures;
      failures(LogLevel::warning,
               "rpc.statd does not watch {}, so a restart of that will not free its locks; check "
               "the log of rpc.statd",
               host);
    }
  };
  core_.outbox.send(std::move(call));
}

}  // namespace rdmarpc::nlm
