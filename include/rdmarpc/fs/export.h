// What is exported, and to whom. docs/nfs.md explains the rules.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rdmarpc/address.h"

namespace rdmarpc::fs {

class Backend;

/// False unless the process is root and may change its ids. Any other process does everything as
/// its own user.
bool acts_as_callers();

/// Whose ids are replaced by the anonymous ones.
enum class Squash { root, none, all };

/// The back ends that come with the library.
enum class BackendKind {
  posix,   ///< The local directory at the export's path.
  memory,  ///< A RAM disk, which starts empty.
};

/// What some of an export's clients may do. ExportOptions describes the members after the first.
struct ClientRule {
  /// As in exports(5): a name or an address, a network, a wildcard, an @netgroup, or "*".
  std::string hosts;
  bool read_only = false;
  Squash squash = Squash::root;
  std::optional<uint32_t> anonymous_uid{};
  std::optional<uint32_t> anonymous_gid{};
  std::optional<bool> secure{};
  bool manage_groups = false;
  bool cross_mounts = false;
  bool hidden = false;
  bool insecure_rdma = false;

  bool is_secure() const { return secure.value_or(acts_as_callers()); }
  bool operator==(const ClientRule& other) const = default;
};

struct ExportOptions {
  /// Clients mount the export by this path, made absolute.
  std::string path;
  /// Who may use it with the options below. If this and `clients` are both empty, every host that
  /// the server lets connect may use it.
  std::vector<Network> allow{};
  bool read_only = false;
  Squash squash = Squash::root;
  /// The default of both is 65534.
  std::optional<uint32_t> anonymous_uid{};
  std::optional<uint32_t> anonymous_gid{};
  /// As `secure` in exports(5). True refuses a caller unless it uses a reserved port, is a local
  /// user whose uid the kernel reports, or is on RDMA and presents a file handle that MOUNT gave to
  /// the client's root, or one that was looked up from such a handle. False trusts every caller's
  /// AUTH_SYS ids. If it is unset, a process that acts_as_callers() behaves as for true. Any other
  /// process serves as anonymous the callers that true would refuse.
  std::optional<bool> secure{};
  /// Have clients wait while no file system is mounted on `path`.
  bool mountpoint = false;
  /// Take a caller's groups from this machine's user database, and not from the call.
  bool manage_groups = false;
  /// Names the export in file handles. The default is a hash of `path`.
  std::optional<uint64_t> fsid{};
  /// Resolve handles through the server's own index of paths, even where open_by_handle_at(2) would
  /// work.
  bool force_index = false;
  BackendKind backend = BackendKind::posix;
  /// The most bytes that a BackendKind::memory holds, its metadata included. That kind needs it.
  std::optional<uint64_t> size{};
  /// If the application supplies a back end here, the export uses it in place of `backend`.
  std::shared_ptr<Backend> custom_backend{};
  /// Hosts with options of their own. If a client matches several rules or entries of `allow`, the
  /// precedence is: a single host, a network, a wildcard, a netgroup, "*". Within one of those
  /// kinds the first rule wins.
  std::vector<ClientRule> clients{};
  /// Hosts that are refused whatever else they match, written as ClientRule::hosts.
  std::vector<std::string> deny{};
  /// Serve the file systems that are mounted below `path` too, unless they are exports themselves.
  bool cross_mounts = false;
  /// Clients of an outer export without `cross_mounts` see an empty directory in place of this
  /// mount.
  bool hidden = false;
  /// Trust the AUTH_SYS ids of every caller on RDMA, whatever `secure` says.
  bool insecure_rdma = false;
  /// Nothing but this server changes the files, so version 4 clients may be given delegations.
  bool delegations = false;

  /// A rule that gives `hosts` this export's own options.
  ClientRule rule_for(std::string hosts) const {
    return {std::move(hosts), read_only,     squash,       anonymous_uid, anonymous_gid,
            secure,           manage_groups, cross_mounts, hidden,        insecure_rdma};
  }
  bool is_secure() const { return secure.value_or(acts_as_callers()); }
  /// Whether the files are those of the local directory `path`.
  bool is_local_directory() const { return backend == BackendKind::posix && !custom_backend; }
  bool has_delegations() const { return delegations || backend == BackendKind::memory; }
  bool operator==(const ExportOptions& other) const = default;
};

/// The path by which clients mount an export. Throws InvalidArgument.
std::string export_path(std::string_view path);

/// /var/lib/rdmarpc for root, otherwise rdmarpc under $XDG_STATE_HOME or ~/.local/state.
/// Throws Error if the user has no home.
std::string default_state_directory();

}  // namespace rdmarpc::fs
