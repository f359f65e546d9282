// What rdmarpcctl and SIGHUP change in the daemon. Every change is one to its Values, so those are
// always the configuration in effect, and a reload undoes whatever is not in the sources.
#pragma once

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
  /// Throws Error if another change is stuck.
  std::unique_lock<std::timed_mutex> take_turn();

  // These need the turn.

  /// Puts the live settings into effect, or throws and changes nothing.
  void apply(Values next);
  /// After a change to `listeners_` alone.
  void note_listeners(Values next);
  void update_rpcbind(const Config& config);

  nfs3::Service& nfs_;
  const gateway::Gateway& forwarder_;
  const Sources sources_;

  std::timed_mutex turn_;
  /// "listen" has a use for each of `listeners_`. Those of "export" are in the order of `nfs_`'s.
  Values values_;
  Listeners listeners_;
  std::vector<Url> registered_;
  std::optional<svc::RpcbindRegistration> registration_;
};

}  // namespace rdmarpc::cmd
