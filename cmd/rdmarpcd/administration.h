// What rdmarpcctl and SIGHUP change in the daemon. Every change is one to its Values, so those are
// always the configuration in effect, and a reload undoes whatever is not in the sources, apart
// from the revocation of a network.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "cmd/rdmarpcd/listeners.h"
#include "cmd/rdmarpcd/values.h"
#include "mgmt/controller.h"
#include "svc/rpcbind.h"

namespace rdmarpc::cmd {

class DaemonController final : public mgmt::Controller {
 public:
  /// Puts the live settings into effect: it exports, listens and registers with rpcbind. `server`,
  /// `nfs` and `forwarder` were made from `values`, and must outlive this. Throws Error.
  DaemonController(Server& server, nfs3::Service& nfs, const gateway::Gateway& forwarder,
                   Sources sources, Values values);

  /// With their real addresses and ports.
  std::vector<Url> listeners();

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
  void remove_export(const std::string& path) override;
  std::vector<mgmt::UpstreamEntry> upstreams() override;
  std::vector<mgmt::ConfigEntry> config() override;
  mgmt::ConfigEntry set_config(const std::string& key,
                               const std::vector<std::string>& words) override;
  mgmt::ReloadOutcome reload() override;

 private:
  /// A change that is ready to be made. Letting go of it may wait for the disk of an export.
  struct Plan {
    Values values;
    std::function<void()> commit_exports;
    /// rpcbind may have started since, or another server have left it.
    bool register_again = false;
  };

  /// Throws Error if another change is stuck.
  std::unique_lock<std::timed_mutex> take_turn_to_read();
  /// Also if the server is stopping.
  std::unique_lock<std::timed_mutex> take_turn();

  /// Opens the exports that are new or in `reopen`, or throws.
  Plan plan_for(Values next, const std::vector<std::string>& reopen = {});
  /// For a change that may wait on a disk. `plan` gets the values in effect and runs without the
  /// turn, and again if another change comes first.
  void change(const std::function<Plan(const Values&)>& plan);

  // These need the turn.

  /// Puts the live settings into effect, or throws and changes nothing.
  void apply(const Plan& plan);
  /// Notes what is now in effect, and tells rpcbind if the listeners to register are others.
  void record(Values next, bool register_again = false);

  nfs3::Service& nfs_;
  const gateway::Gateway& forwarder_;
  const Sources sources_;

  std::atomic<bool> stopping_ = false;
  std::timed_mutex turn_;
  /// "listen" has a use for each of `listeners_`. Those of "export" are in the order of `nfs_`'s.
  Values values_;
  /// How often `values_` has changed.
  uint64_t changes_ = 0;
  Listeners listeners_;
  std::vector<Url> registered_;
  std::optional<svc::RpcbindRegistration> registration_;
};

}  // namespace rdmarpc::cmd
