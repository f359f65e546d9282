// NFS version 3 and MOUNT version 3 (RFC 1813) on local directories. See docs/nfs.md.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "programs/nfs3/numbers.h"
#include "rdmarpc/address.h"
#include "rdmarpc/server.h"

namespace rdmarpc::nfs3 {

/// False unless the process is root and may change its ids. Any other does all as its own user.
bool acts_as_callers();

/// Whose ids are replaced by the anonymous ones.
enum class Squash { root, none, all };

struct ExportOptions {
  /// The directory. Clients mount it by its absolute path.
  std::string path;
  /// Who may use it. Empty: everyone that the server lets connect.
  std::vector<Network> allow{};
  bool read_only = false;
  Squash squash = Squash::root;
  /// Absent: `nobody`.
  std::optional<uint32_t> anonymous_uid{};
  std::optional<uint32_t> anonymous_gid{};
  /// What becomes of a caller who has no proof of its ids. True refuses it, and false believes it.
  /// Absent: a process that acts_as_callers() refuses it, and any other takes it as anonymous.
  std::optional<bool> secure{};
  /// Answer JUKEBOX while no file system is mounted on `path`.
  bool mountpoint = false;
  /// Take a caller's groups from this machine's user database, and not from the call.
  bool manage_groups = false;
  /// Names the export in file handles. Absent: a hash of `path` does.
  std::optional<uint64_t> fsid{};
  /// Find files through the index even where the kernel would open them by handle.
  bool force_index = false;

  bool is_secure() const { return secure.value_or(acts_as_callers()); }
  bool operator==(const ExportOptions& other) const = default;
};

struct ServiceOptions {
  /// Holds the key for file handles. Empty: default_state_directory(). It is not touched until
  /// there is an export.
  std::string state_directory{};
  /// The server's TransportOptions::max_payload. rsize and wsize follow it, up to 1 MiB.
  size_t max_payload = size_t{1} << 20;
  /// The most descriptors kept open for each export. It is lowered to fit RLIMIT_NOFILE.
  size_t open_files = 1024;
  /// The most names in the index of each export that needs one.
  size_t index_entries = size_t{1} << 20;
};

/// /var/lib/rdmarpc for root, otherwise rdmarpc under $XDG_STATE_HOME or ~/.local/state.
/// Throws Error if the user has no home.
std::string default_state_directory();

/// The path under which a directory is exported. Throws InvalidArgument.
std::string export_path(std::string_view path);

/// Throws the Error that serving these exports would, and creates and changes nothing. It
/// does not look at the disks of those whose paths are in `served`.
void check(const ServiceOptions& options, const std::vector<ExportOptions>& exports,
           const std::vector<std::string>& served = {});

/// The table of exports and the two programs that serve it. All functions may be used from any
/// thread except a shard's, and at any time. A server keeps what it needs if this goes first.
class Service {
 public:
  explicit Service(ServiceOptions options = {});
  ~Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  /// Adds NFS and MOUNT to the server.
  void add_to(Server& server) const;

  /// Opens what serving exactly these takes, or throws Error. Nothing changes until the result is
  /// called, which replaces all exports at once. One that stays keeps its open files and its write
  /// verifier under its new rules, unless its `fsid`, `mountpoint` or `force_index` changes,
  /// or its path is in `reopen`. Calls in flight finish, and later ones find the handles of an
  /// export that has gone stale.
  [[nodiscard]] std::function<void()> prepare_exports(std::vector<ExportOptions> wanted,
                                                      const std::vector<std::string>& reopen = {});
  /// The paths that now lead to another directory than the one served. One that leads to none, or
  /// whose disk does not answer within `patience`, is only logged.
  std::vector<std::string> replaced_exports(std::chrono::milliseconds patience) const;
  /// In the order added, with the paths that clients mount.
  std::vector<ExportOptions> exports() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace rdmarpc::nfs3
