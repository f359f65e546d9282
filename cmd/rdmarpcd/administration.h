// What rdmarpcctl changes in the daemon, beyond what it can in any Server.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "cmd/rdmarpcd/config.h"
#include "mgmt/controller.h"
#include "rdmarpc/admin.h"
#include "svc/rpcbind.h"

namespace rdmarpc::cmd {

/// The service is off unless these ask for it. "auto" is the library's default address.
SettingGroup admin_settings(AdminOptions& options);

/// An export keeps the clients that it was added with. Whoever is on the daemon's own list, or is
/// named by an export's options, may connect.
class DaemonController final : public mgmt::Controller {
 public:
  /// `nfs` has the exports of `config` already. Both must outlive this.
  DaemonController(Server& server, nfs3::Service& nfs, const Config& config);

  /// Registers the listeners with rpcbind, if there is an export.
  void update_rpcbind();

  Url add_listener(const std::string& url, const ListenOptions& options) override;
  void remove_listener(const std::string& url) override;
  void drain() override;
  void allow(const Network& network) override;
  void disallow(const Network& network) override;
  std::vector<mgmt::ExportEntry> exports() override;
  mgmt::ExportEntry add_export(const mgmt::ExportEntry& entry) override;
  void remove_export(const std::string& path) override;

 private:
  void update_allowed();

  nfs3::Service& nfs_;
  const Config& config_;

  std::mutex access_mutex_;
  std::vector<Network> allow_;
  /// By the export's path.
  std::map<std::string, std::vector<Network>> named_by_exports_;

  std::mutex rpcbind_mutex_;
  std::vector<Url> registered_;
  std::optional<svc::RpcbindRegistration> registration_;
};

}  // namespace rdmarpc::cmd
