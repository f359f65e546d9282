// What rdmarpcctl and SIGHUP change in the daemon. A change copies the Config in effect, edits the
// copy, prepares what may fail, and then applies it. A reload starts from the sources instead, so
// it undoes every such change apart from the revocation of a network.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "cmd/rdmarpcd/config/sources.h"
#include "cmd/rdmarpcd/control/listeners.h"
#include "cmd/rdmarpcd/control/locks.h"
#include "cmd/rdmarpcd/control/version4_service.h"
#include "fs/activity/activity.h"
#include "mgmt/controller.h"
#include "svc/rpcbind.h"

namespace rdmarpc::cmd {

class DaemonController final : public mgmt::Controller {
 public:
  /// Puts the live settings into effect: it exports, listens and registers with rpcbind. `server`,
  /// `nfs` and `forwarder` were made from `initial`, and must outlive this. Throws Error.
  DaemonController(Server& server, nfs::Service& nfs, const gateway::Gateway& forwarder,
                   Sources sources, Config initial);

  /// Returns the URLs with their real addresses and ports.
  std::vector<Url> listeners();
  std::string why_no_locks(const Address& address) const { return locks_.obstacle(address); }

  /// Refuses every later change, and waits a little for one under way. Call it before
  /// Server::stop(), after which a change could be made only in part.
  void stop();

  Url add_listener(const std::string& url, const ListenOptions& options) override;
  void remove_listener(const std::string& url) override;
  void drain() override;
  void allow(const Network& network) override;
  void disallow(const Network& network) override;
  void change_log_level(LogLevel level) override;
  std::vector<mgmt::ExportEntry> exports() override;
  mgmt::ExportEntry add_export(const mgmt::ExportEntry& entry) override;
  mgmt::ExportEntry change_export(const mgmt::ExportEntry& entry) override;
  void remove_export(const std::string& path) override;
  std::vector<fs::ExportTraffic> export_traffic() override { return nfs_.activity().traffic(); }
  std::function<fs::Busiest()> watch_busiest(size_t limit) override {
    return nfs_.activity().watch(limit);
  }
  std::vector<mgmt::UpstreamEntry> upstreams() override;
  nfs::LockReport locks(const std::optional<Address>& client, size_t limit) override {
    return locks_.report(client, limit);
  }
  size_t release_locks(const Address& client) override;
  std::string why_no_version4() override { return version4_.obstacle(); }
  std::vector<nfs4::OperationReport> version4_operations() override {
    return version4_.operations();
  }
  std::vector<nfs::ClientEntry> clients() override { return version4_.clients(); }
  mgmt::ClientStates client(uint64_t number, size_t limit) override {
    return version4_.client(number, limit);
  }
  void expire_client(uint64_t number) override;
  std::vector<mgmt::ConfigEntry> config() override;
  mgmt::ConfigEntry set_config(const std::string& key,
                               const std::vector<std::string>& words) override;
  mgmt::ReloadOutcome reload() override;

 private:
  /// A change that is ready to be made. Destroying it may wait for the disk of an export.
  struct Plan {
    Config config;
    std::function<void()> commit_exports;
    /// A reload sets this to register with rpcbind even if the listeners are unchanged. rpcbind may
    /// have started since, or another server may have unregistered.
    bool register_again = false;
  };

  /// Locks `mutex_`. Throws Error if another change is stuck.
  std::unique_lock<std::timed_mutex> lock_to_read();
  /// Does the same, and also throws if the server is stopping.
  std::unique_lock<std::timed_mutex> lock_to_change();
  void refuse_if_stopping() const;

  /// Opens the exports that are new or in `reopen`, or throws.
  Plan plan_for(Config next, const std::vector<std::string>& reopen = {});
  /// Makes a change that may wait on a disk. `plan` gets a copy of the Config in effect and runs
  /// without the lock. It runs again if another change comes first.
  void change(const std::function<Plan(Config)>& plan);

  // The caller of these three holds `mutex_`.

  /// Puts the live settings into effect, or throws and changes nothing.
  void apply(const Plan& plan);
  /// Notes what is now in effect, and tells rpcbind and the lock manager.
  void record(Config next, bool register_again = false);
  /// Does nothing unless the listeners to register have changed or `again` is set.
  void register_listeners(bool again);

  nfs::Service& nfs_;
  const gateway::Gateway& forwarder_;
  const Sources sources_;
  Locks locks_;
  Version4Service version4_;

  std::atomic<bool> stopping_ = false;
  /// This guards the members below.
  std::timed_mutex mutex_;
  /// This is the Config in effect. Its `listen` has an entry for each of `listeners_`, and its
  /// `exports` are in the order in which `nfs_` lists them.
  Config config_;
  /// This counts the changes of `config_`.
  uint64_t changes_ = 0;
  Listeners listeners_;
  std::vector<Url> registered_;
  std::optional<svc::RpcbindRegistration> registration_;
};

}  // namespace rdmarpc::cmd
