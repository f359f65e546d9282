#pragma once

#include <string>
#include <vector>

#include "cmd/common/setting.h"
#include "programs/gateway/gateway.h"
#include "programs/nfs3/service.h"
#include "rdmarpc/admin.h"
#include "rdmarpc/log.h"
#include "rdmarpc/server.h"

namespace rdmarpc::cmd {

/// What the user asked the daemon for. The functions work out what follows from it.
struct Config {
  struct Export {
    std::string directory;
    /// As apply_export_options() reads them.
    std::string options{};

    /// Those that its options name.
    std::vector<Network> networks() const;
  };

  std::vector<Url> listen;
  bool listen_is_default = false;
  /// It has none of `revoked`.
  std::vector<Network> allow;
  /// An operator took these off `allow`. They count neither there nor in an export's options.
  std::vector<Network> revoked;
  /// Whether `allow` has an entry that nobody asked for.
  bool allow_has_default = false;
  std::vector<Export> exports;
  bool read_only = false;
  bool root_squash = true;
  bool rpcbind = true;
  LogLevel log_level = LogLevel::info;
  ListenOptions listener;
  /// All but `allow`.
  ServerOptions server;
  /// All but `max_payload`.
  nfs3::ServiceOptions nfs;
  AdminOptions admin;
  /// The route for all that is left.
  std::optional<Url> forward;
  /// All but that route, `own_nfs3` and `allow`.
  gateway::Options forwarding;

  /// An export's allow list that admits no client.
  static std::vector<Network> nobody();
  std::vector<Network> unrevoked(std::vector<Network> networks) const;

  /// Each has an allow list. Throws InvalidArgument if root would get a default entry.
  std::vector<nfs3::ExportOptions> export_options(bool as_root) const;
  /// Whoever `allow` or any export admits may connect.
  ServerOptions server_options() const;
  nfs3::ServiceOptions service_options() const;
  gateway::Options gateway_options() const;
};

/// Every setting of the daemon. Each row is a flag, a key of the file, and a line of
/// `rdmarpcctl config`.
std::vector<SettingGroup> settings_of(Config& config);

}  // namespace rdmarpc::cmd
