#include "base/thread.h"
#include "programs/nfs4/server/core.h"
#include "programs/nfs4/state/keeper.h"
#include "rdmarpc/error.h"
#include "rdmarpc/nfs4.h"

namespace rdmarpc::nfs {
namespace {

using nfs4::Clock;

constexpr std::chrono::milliseconds keeper_period{1000};
constexpr std::chrono::minutes longest_wait_for_clients{5};

std::chrono::seconds lease_within(std::chrono::milliseconds grace_period) {
  return std::max(std::chrono::floor<std::chrono::seconds>(grace_period), std::chrono::seconds(1));
}

StateEntry::Kind entry_kind(nfs4::State::Kind kind) {
  if (kind == nfs4::State::Kind::open) {
    return StateEntry::Kind::open;
  }
  return kind == nfs4::State::Kind::lock ? StateEntry::Kind::lock : StateEntry::Kind::delegation;
}

}  // namespace

/// The State's thread tries to open the records until that succeeds, and then runs the Keeper.
class Version4::State {
 public:
  State(nfs4::Core::Settings settings, std::shared_ptr<fs::SharedLockState> shared,
        Version4Options options)
      : core(std::make_shared<nfs4::Core>(std::move(settings))),
        shared_(std::move(shared)),
        options_(std::move(options)) {
    check();
    thread_ = start_thread("nfs4-keeper", [this] { run_keeper(); });
  }

  ~State() {
    is_stopping_ = true;
    core->wake_keeper();
    thread_.join();
    core->close();
    if (keeper_) {
      keeper_->finish();
    }
  }

  void check() {
    const std::lock_guard lock(keeper_mutex_);
    if (!keeper_) {
      open_records();
    }
    if (keeper_) {
      start_grace_if_due(*core->durable());
      keeper_->check(Clock::now());
    }
  }

  std::string obstacle() const {
    const std::lock_guard lock(obstacle_mutex_);
    return obstacle_;
  }

  std::shared_ptr<nfs4::Client> find(uint64_t number) const {
    for (const nfs4::ClientTable::Listed& listed : core->clients.list()) {
      if (listed.client->number() == number && !listed.client->has_ended()) {
        return listed.client;
      }
    }
    return nullptr;
  }

  const std::shared_ptr<nfs4::Core> core;

 private:
  // The grace period must not run while clients cannot reclaim. NLM clients cannot reclaim before
  // LockManager::offer(), so the LockManager starts the countdown for them.
  void start_grace_if_due(const nfs4::DurableState& durable) const {
    const Clock::time_point now = Clock::now();
    if ((core->has_seen_client && !durable.records.has_other_protocols()) ||
        now >= started_at_ + longest_wait_for_clients) {
      durable.state->clients.start_grace(now);
    }
  }

  void open_records() {
    std::string why_not;
    try {
      const std::string& given = options_.state_directory;
      auto durable = std::make_unique<nfs4::DurableState>(shared_->open(
          given.empty() ? fs::default_state_directory() : given, options_.grace_period));
      keeper_.emplace(core->clients, *durable->state, core->exports().delegations(),
                      core->settings.lease);
      core->set_durable(std::move(durable));
    } catch (const Error& error) {
      why_not = error.what();
    }
    const std::lock_guard lock(obstacle_mutex_);
    if (std::exchange(obstacle_, why_not) != why_not && !why_not.empty()) {
      log(LogLevel::warning, "NFS version 4 cannot be served: {}", why_not);
    }
  }

  void run_keeper() {
    while (!is_stopping_) {
      const nfs4::DurableState* const durable = core->durable();
      const bool in_grace = durable != nullptr && durable->state->clients.in_grace();
      core->await_work(in_grace ? keeper_period / 10 : keeper_period);
      check();
    }
  }

  const std::shared_ptr<fs::SharedLockState> shared_;
  const Version4Options options_;
  const Clock::time_point started_at_ = Clock::now();
  /// This mutex is held across waits for the disk.
  std::mutex keeper_mutex_;
  std::optional<nfs4::Keeper> keeper_;
  mutable std::mutex obstacle_mutex_;
  std::string obstacle_;
  std::atomic<bool> is_stopping_{false};
  std::thread thread_;
};

Version4::Version4(const Service& service, Server& server, Version4Options options) {
  nfs4::Core::Settings settings{.exports = service.table(),
                                .activity = service.activity().shared_from_this(),
                                .transfer_size = service.transfer_size(),
                                .lease = lease_within(options.grace_period),
                                .id_domain = options.id_domain,
                                .named_owners = options.named_owners};
  state_ = std::make_unique<State>(std::move(settings), service.lock_state(), std::move(options));
  server.add(nfs4::make_program(state_->core));
}

Version4::~Version4() = default;

std::string Version4::obstacle() const { return state_->obstacle(); }

std::vector<ClientEntry> Version4::clients() const {
  using Kind = nfs4::State::Kind;
  std::vector<ClientEntry> entries;
  const Clock::time_point now = Clock::now();
  for (const nfs4::ClientTable::Listed& listed : state_->core->clients.list()) {
    nfs4::Client& client = *listed.client;
    const Clock::duration overdue = client.lease()->overdue(now);
    if (listed.minor_version == 0 || client.has_ended()) {
      continue;
    }
    const Clock::duration silence =
        std::max(overdue + state_->core->settings.lease, Clock::duration());
    const bool has_backchannel = client.backchannel().is_up();
    const nfs4::Client::Locked locked = client.mutable_state();
    entries.push_back({client.number(), client.identity().sender.host, client.identity().owner,
                       listed.minor_version, std::chrono::floor<std::chrono::milliseconds>(silence),
                       overdue > Clock::duration(), has_backchannel, listed.sessions,
                       locked->stateids.count(Kind::open), locked->stateids.count(Kind::lock),
                       locked->stateids.count(Kind::delegation)});
  }
  std::ranges::sort(entries, {}, &ClientEntry::number);
  return entries;
}

std::optional<std::vector<StateEntry>> Version4::states(uint64_t client, size_t limit) const {
  const std::shared_ptr<nfs4::Client> found = state_->find(client);
  if (!found) {
    return std::nullopt;
  }
  std::vector<nfs4::State> states;
  {
    const nfs4::Client::Locked locked = found->mutable_state();
    const auto& all = locked->stateids.all();
    for (auto next = all.begin(); next != all.end() && states.size() < limit; ++next) {
      states.push_back(next->second);
    }
  }
  std::ranges::sort(states, {}, [](const nfs4::State& state) { return state.id.number; });
  std::vector<StateEntry> entries;
  for (const nfs4::State& state : states) {
    const nfs4::OpenFile& file = *state.file;
    const std::string path =
        state_->core->exports().resolve_volume(file.fsid).display_path_of(file.handle);
    entries.push_back({entry_kind(state.kind), file.name.export_path,
                       path.empty() ? fmt::format("inode {}", file.name.inode) : path,
                       state.share.access, state.share.deny});
  }
  return entries;
}

bool Version4::expire(uint64_t client) {
  const std::shared_ptr<nfs4::Client> found = state_->find(client);
  if (found) {
    found->lease()->revoke();
    state_->check();
  }
  return found != nullptr;
}

std::vector<nfs4::OperationReport> Version4::operations() const {
  return state_->core->counts.report();
}

}  // namespace rdmarpc::nfs
