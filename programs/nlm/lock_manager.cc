#include "rdmarpc/lock_manager.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "base/address.h"
#include "base/thread.h"
#include "programs/nlm/advertiser.h"
#include "programs/nlm/status_monitor.h"
#include "svc/inspection/inspector.h"

namespace rdmarpc::nfs {
namespace {

using Clock = fs::Clients::Clock;

constexpr std::chrono::milliseconds check_period{1000};

LockEntry entry_of(fs::LockListing listing) {
  const fs::ClientId& client = listing.owner.client->id;
  const fs::Share share = listing.share.value_or(fs::Share());
  return {client.address,
          // Version 4 keeps more than the name, behind a NUL.
          client.protocol == nlm::protocol_name ? client.name
                                                : client.name.substr(0, client.name.find('\0')),
          listing.owner.process, std::move(listing.file.export_path), listing.file.inode,
          std::move(listing.path),
          listing.share        ? LockEntry::State::share
          : listing.is_waiting ? LockEntry::State::waiting
                               : LockEntry::State::held,
          listing.lock, share.access, share.deny};
}

}  // namespace

/// Once locks are offered, its thread keeps the registration, the records and the host's status
/// monitor up to date.
class LockManager::State {
 public:
  State(std::shared_ptr<const fs::ExportTable> exports, std::shared_ptr<fs::SharedLockState> shared,
        Server& server, LockOptions options)
      : options_(std::move(options)),
        shared_(std::move(shared)),
        server_(server),
        core_(std::make_shared<nlm::Core>(std::move(exports), options_.portmapper_port)),
        advertiser_(core_, options_.portmapper_port, options_.lists_version_4),
        host_monitor_(*core_) {
    if (!stop_) {
      throw Error("cannot make an eventfd; raise the limit on open files (ulimit -n)", errno);
    }
    server.add(nlm::make_nlm_program(core_));
    server.add(nlm::make_nsm_program(core_));
  }

  ~State() {
    if (thread_.joinable()) {
      ::eventfd_write(stop_.get(), 1);
      thread_.join();
    }
    advertiser_.withdraw();
    core_->outbox.stop();
    // A client that holds nothing should not cost the next start a grace period.
    if (fs::LockState* state = core_->state(); state != nullptr && !state->clients.in_grace()) {
      state->clients.expire(Clock::now() + fs::Clients::linger);
    }
  }

  void change(std::optional<std::vector<Url>> listeners, std::string why_not) {
    const std::lock_guard lock(change_mutex_);
    core_->set_access_list(svc::Inspector(server_).access_list());
    listeners_ = std::move(listeners);
    if (!listeners_) {
      advertiser_.withdraw();
      core_->is_starting = false;
      const std::lock_guard availability_lock(availability_mutex_);
      availability_ = {std::move(why_not)};
      return;
    }
    advertiser_.forget_failure();
    check();
    if (!thread_.joinable()) {
      thread_ = start_thread("lock-keeper", [this] { keep(); });
    }
  }

  nlm::Availability availability() const {
    const std::lock_guard lock(availability_mutex_);
    return availability_;
  }

  /// It holds the locks of version 4 too, also while NLM is not offered.
  std::shared_ptr<fs::LockState> locking() const { return shared_->find(); }

 private:
  nlm::Availability try_to_offer() {
    try {
      core_->outbox.start();
      if (core_->state() == nullptr) {
        const std::string& given = options_.state_directory;
        core_->set_state(shared_->open(given.empty() ? fs::default_state_directory() : given,
                                       options_.grace_period));
      }
      core_->is_starting = false;
      return advertiser_.update(*listeners_);
    } catch (const std::exception& error) {
      core_->is_starting = false;
      return {error.what()};
    }
  }

  /// It needs `change_mutex_`.
  void check() {
    if (listeners_) {
      const nlm::Availability now = try_to_offer();
      if (now.obstacle.empty()) {
        core_->state()->clients.start_grace(Clock::now());
        if (!std::exchange(has_announced_, true)) {
          nlm::announce_restart(*core_);
        }
        host_monitor_.update(now.host_monitor);
      }
      note(now);
    }
    if (fs::LockState* state = core_->state()) {
      state->clients.expire(Clock::now());
    }
  }

  void note(const nlm::Availability& now) {
    const std::lock_guard lock(availability_mutex_);
    if (std::exchange(availability_, now).obstacle == now.obstacle) {
      return;
    }
    if (now.obstacle.empty()) {
      log(LogLevel::info, "offering locks, through {}",
          now.has_own_portmapper ? "a portmapper of its own, since no rpcbind is running"
                                 : "rpcbind");
    } else {
      log(LogLevel::warning, "locks cannot be offered: {}", now.obstacle);
    }
  }

  void keep() {
    // The kernel's lockd starts and ends with an NFS mount, and clears rpcbind's entries then.
    const Fd mounts(::open("/proc/self/mounts", O_RDONLY | O_CLOEXEC));
    std::array<pollfd, 2> events{{{stop_.get(), POLLIN, 0}, {mounts.get(), POLLPRI, 0}}};
    while (true) {
      const fs::LockState* state = core_->state();
      auto wait = check_period;
      if (state != nullptr && state->clients.in_grace()) {
        const auto left = state->clients.grace_left(Clock::now());
        wait = std::clamp(std::chrono::ceil<decltype(wait)>(left), check_period / 10, check_period);
      }
      ::poll(events.data(), events.size(), static_cast<int>(wait.count()));
      if (events[0].revents != 0) {
        return;
      }
      const std::lock_guard lock(change_mutex_);
      check();
    }
  }

  const LockOptions options_;
  const std::shared_ptr<fs::SharedLockState> shared_;
  Server& server_;
  const std::shared_ptr<nlm::Core> core_;
  const Fd stop_{::eventfd(0, EFD_CLOEXEC)};

  /// It guards the next group, and is held while rpcbind or the disk is slow.
  std::mutex change_mutex_;
  /// Nothing while locks are withdrawn.
  std::optional<std::vector<Url>> listeners_;
  nlm::Advertiser advertiser_;
  nlm::HostMonitor host_monitor_;
  bool has_announced_ = false;
  std::thread thread_;

  mutable std::mutex availability_mutex_;
  nlm::Availability availability_{"the server is starting; try again"};
};

LockManager::LockManager(const Service& service, Server& server, LockOptions options)
    : state_(std::make_unique<State>(service.table(), service.lock_state(), server,
                                     std::move(options))) {}

LockManager::~LockManager() = default;

void LockManager::offer(const std::vector<Url>& listeners) { state_->change(listeners, {}); }

void LockManager::withdraw(std::string why) { state_->change(std::nullopt, std::move(why)); }

std::string LockManager::obstacle(const Address& server_address) const {
  const nlm::Availability availability = state_->availability();
  const auto is_there = [&](const Address& bound) {
    return nlm::listens_at(bound, server_address);
  };
  if (!availability.obstacle.empty() || std::ranges::any_of(availability.listeners, is_there)) {
    return availability.obstacle;
  }
  const auto sibling =
      std::ranges::find(availability.listeners, server_address.family(), &Address::family);
  const bool is_port_fixed =
      !availability.has_own_portmapper && sibling != availability.listeners.end();
  return fmt::format("clients ask for locks on TCP, at the address that they mount; add tcp://{}{}",
                     bracketed(server_address.host()),
                     is_port_fixed ? fmt::format(":{}", sibling->port()) : "");
}

LockReport LockManager::report(const std::optional<Address>& client, size_t limit) const {
  LockReport report{.obstacle = state_->availability().obstacle};
  const std::shared_ptr<fs::LockState> state = state_->locking();
  if (state == nullptr) {
    return report;
  }
  for (fs::LockListing& listing : state->locks.list(client, limit, report.total)) {
    report.entries.push_back(entry_of(std::move(listing)));
  }
  report.grace_left =
      std::chrono::ceil<std::chrono::milliseconds>(state->clients.grace_left(Clock::now()));
  for (const fs::ClientId& id : state->clients.list()) {
    if (report.clients.empty() || report.clients.back() != id.address) {
      report.clients.push_back(id.address);
    }
  }
  return report;
}

std::optional<size_t> LockManager::release(const Address& client) {
  const std::shared_ptr<fs::LockState> state = state_->locking();
  if (state == nullptr) {
    return std::nullopt;
  }
  const bool was_known = state->clients.end(client) != 0;
  const size_t released = state->locks.release(
      [](const fs::StateClient& holder, uint32_t) { return holder.has_ended.load(); });
  return was_known || released != 0 ? std::optional(released) : std::nullopt;
}

}  // namespace rdmarpc::nfs
