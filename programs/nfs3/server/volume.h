#pragma once

#include <atomic>
#include <memory>
#include <string_view>

#include "programs/nfs3/server/creators.h"
#include "programs/nfs3/server/handle.h"
#include "programs/nfs3/server/node_cache.h"
#include "programs/nfs3/server/tree.h"
#include "programs/nfs3/service.h"

namespace rdmarpc::nfs3 {

class Finder;

/// What all exports share.
struct Common {
  Key key;
  size_t index_entries = 0;
  /// For each export's open files. It shrinks as exports are added.
  std::atomic<size_t> descriptors{0};
};

/// An export's file system while it is there: turns handles into open files, and back. Anything
/// here may wait for the disk, and runs with the server's own ids unless it says otherwise.
class Volume {
 public:
  /// Throws Error.
  Volume(const ExportOptions& options, uint64_t fsid, std::shared_ptr<const Common> common);
  ~Volume();

  const Tree& tree() const { return tree_; }
  const Residency& residency() const { return residency_; }
  const Key& key() const { return common_->key; }
  uint64_t fsid() const { return fsid_; }
  uint64_t verifier() const { return storage_.verifier(); }
  /// Whether the index is told of every name that clients use.
  bool uses_index() const { return uses_index_; }
  Creators& creators() { return creators_; }

  Handle handle_of(const FileId& id) const { return signer_.sign(id); }
  Attributes attributes(const FileStat& stat) const { return attributes_of(stat, fsid_); }

  NfsStat open(const Handle& handle, File& file);

  /// Notes that `child` was found as `name` in `directory`. Works with any ids.
  NfsStat learn(const File& directory, std::string_view name, const Opened& child, FileId& id);
  /// As learn(), and keeps it open. `read_write` is as for Node.
  NfsStat adopt(const File& directory, std::string_view name, Opened child, bool read_write,
                File& file);
  /// Notes that `child` has another name in place of that one.
  void renamed(const File& directory, std::string_view name, const Opened& child);
  /// Notes that `child` has lost that name, and lets go of it if that was its last. Its attributes
  /// and `id` are from before.
  void unlinked(const File& directory, std::string_view name, Opened child, const FileId& id);

 private:
  NfsStat open_uncached(const FileId& id, Opened& file);
  /// STALE unless the file has a name in the export.
  NfsStat check_place(const File& file);
  uint64_t number_of(const File& directory) const;

  const std::shared_ptr<const Common> common_;
  const uint64_t fsid_;
  Tree tree_;
  const Residency residency_;
  const HandleSigner signer_;
  const HandleSigner kernel_root_signer_;  ///< See FileIds::kernel_root().
  Storage storage_;
  NodeCache nodes_;
  Creators creators_;
  const std::unique_ptr<Finder> finder_;
  bool uses_index_ = true;
};

}  // namespace rdmarpc::nfs3
