// An NFS server: NFS version 3 and MOUNT version 3 (RFC 1813). It is in librdmarpc-nfs.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rdmarpc/fs/export.h"
#include "rdmarpc/server.h"

namespace rdmarpc::fs {
class Activity;
class ExportTable;
class SharedLockState;
}  // namespace rdmarpc::fs

namespace rdmarpc::nfs {

struct ServiceOptions {
  /// Holds the key for file handles. The default is fs::default_state_directory(). It is not
  /// touched until there is an export.
  std::string state_directory{};
  /// The server's TransportOptions::max_payload. rsize and wsize follow it, up to 1 MiB.
  size_t max_payload = size_t{1} << 20;
  /// The most descriptors kept open for each export. If this is not 0, all exports together keep at
  /// most half of the soft RLIMIT_NOFILE. If it is 0, the exports share a quarter of that limit,
  /// and no export has a bound of its own.
  size_t open_files = 0;
  /// This limits the names in each export's index of paths, which the server uses to find the file
  /// of a handle. The indexes of all exports together hold at most four times as many.
  size_t index_entries = size_t{1} << 20;
};

/// Throws the Error that serving these exports would, and creates and changes nothing. It
/// does not look at the disks of the exports whose paths are in `served`.
void check(const ServiceOptions& options, const std::vector<fs::ExportOptions>& exports,
           const std::vector<std::string>& served = {});

/// A Service holds the table of exports, and the NFS, NFSACL and MOUNT programs that serve it. All
/// functions may be used from any thread except a shard's, and at any time. A server keeps what it
/// needs if the Service is destroyed first.
class Service {
 public:
  explicit Service(const ServiceOptions& options = {});
  ~Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  /// Adds NFS, NFSACL and MOUNT to the server.
  void add_to(Server& server) const;

  /// Opens what is needed to serve exactly the `wanted` exports, or throws Error. Nothing changes
  /// until the result is called, which replaces all exports at once. An export that stays keeps its
  /// files and its write verifier under its new rules, unless its back end, `fsid`, `mountpoint` or
  /// `force_index` changes, or its path is in `reopen`. Calls in flight finish. Later calls on a
  /// removed export get a stale-handle error.
  [[nodiscard]] std::function<void()> prepare_exports(std::vector<fs::ExportOptions> wanted,
                                                      const std::vector<std::string>& reopen = {});
  /// Returns the export paths that now lead to a different directory from the one being served. If
  /// a path leads to no directory, or its disk does not answer within `patience`, the path is
  /// logged and is not returned.
  std::vector<std::string> replaced_exports(std::chrono::milliseconds patience) const;
  /// Returns the exports in the order in which they were added. Each `path` is the absolute path
  /// that clients mount.
  std::vector<fs::ExportOptions> exports() const;
  /// Not part of the API.
  fs::Activity& activity() const;

 private:
  friend class LockManager;
  friend class Version4;

  std::shared_ptr<const fs::ExportTable> table() const;
  std::shared_ptr<fs::SharedLockState> lock_state() const;
  uint32_t transfer_size() const;

  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace rdmarpc::nfs
