#pragma once

#include <memory>

#include "fs/posix/open_files/domain_cache.h"

namespace rdmarpc::fs::posix {

/// Whether an operation can come to wait for its file's lock or flush.
enum class Use { look, change };

/// One export's part of the server's cache of open files. A node leaves only when no call holds it,
/// or when its file is deleted. Nothing here waits for a flush, but for close().
class NodeCache {
 public:
  NodeCache(std::shared_ptr<DomainCache> domain, std::shared_ptr<Storage> storage);
  ~NodeCache();
  NodeCache(const NodeCache&) = delete;
  NodeCache& operator=(const NodeCache&) = delete;

  std::shared_ptr<Node> find(const FileId& id, Use use, Clock::time_point now);
  /// As find(), for a thread that must not block. It does not count as a use.
  Node::Loan borrow(const FileId& id) const;
  /// Returns the file's node, which keeps `file` unless there is one already. `read_write` is as
  /// for Node.
  std::shared_ptr<Node> insert(const FileId& id, Opened file, bool read_write);
  /// For a file that is deleted.
  void erase(const FileId& id);
  /// Flushes and closes the file's node now, unless it is in use.
  void close(const FileId& id);

  /// Closes a few unused files if the cache is full. To be called after a node has opened another
  /// descriptor.
  void make_room();
  /// Whether so many files wait for a flush that a write must not leave another.
  bool is_overfull() const { return exceeds(domain_->limits().spare / 4); }
  /// Whether a call may keep another file open while it waits.
  bool has_room_to_wait();

 private:
  using Slot = DomainCache::Slot;

  /// These tell whether more than `extra` descriptors are held beyond the bound.
  bool exceeds(size_t extra) const { return export_exceeds(extra) || domain_exceeds(extra); }
  bool export_exceeds(size_t extra) const;
  bool domain_exceeds(size_t extra) const;
  /// It needs the lock.
  Slot* slot_of(const FileId& id) const;

  const std::shared_ptr<DomainCache> domain_;
  const std::shared_ptr<Storage> storage_;
  DomainCache::Slots slots_;
};

}  // namespace rdmarpc::fs::posix
