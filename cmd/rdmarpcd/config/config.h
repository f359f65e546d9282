// The daemon's configuration. Text is parsed once, where it enters: in the flags, the file or a
// request of rdmarpcctl. From there on a Config is a plain value that is copied, edited, compared
// and applied.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cmd/rdmarpcd/sections/admin.h"
#include "cmd/rdmarpcd/sections/gateway.h"
#include "cmd/rdmarpcd/sections/locks.h"
#include "cmd/rdmarpcd/sections/nfs.h"
#include "cmd/rdmarpcd/sections/server.h"
#include "cmd/rdmarpcd/sections/version4.h"
#include "svc/access_list.h"

namespace rdmarpc::cmd {

/// Joins sections. Each is a struct of variables, with a key_group() that describes them.
template <class... Section>
struct Sections : Section... {
  /// The keys refer to this object's variables.
  std::vector<KeyGroup> key_groups() { return {Section::key_group()...}; }
};

/// Adding a section to this list gives it command-line flags, keys in the configuration file, and
/// lines in `rdmarpcctl config`. The sections appear there in the order of this list.
using AllSections = Sections<ServingSection, AdminSection, NfsSection, Version4Section, LockSection,
                             GatewaySection, ResourceSection, TransportSection>;

/// What the user asked the daemon for. Its functions work out what follows from several sections.
struct Config : AllSections {
  /// This says, by the name of a key, who set it last. A key that is absent has its default.
  std::map<std::string, Origin> origins;

  Origin origin_of(const std::string& key) const;

  /// Returns the exports, with the global `allow` list on those that name no hosts. With `as_root`,
  /// it throws InvalidArgument if such an export would rely on the default of `allow`.
  std::vector<fs::ExportOptions> export_options(bool as_root) const;
  /// Whoever `allow` or any export admits may connect.
  ServerOptions server_options() const;
  /// Returns the allowed and denied networks, and those that were allowed earlier. A host in the
  /// last group gets an RPC error in place of a refused connection, so that its mounts do not hang.
  svc::AccessList access_list() const;
  /// Adds to `ever_allowed` the networks that are allowed now.
  void remember_allowed();
  nfs::ServiceOptions service_options() const;
  nfs::Version4Options version4_options() const;
  gateway::Options gateway_options() const;
};

/// Returns an allow list for an export that admits no client.
std::vector<Network> deny_all_list();

}  // namespace rdmarpc::cmd
