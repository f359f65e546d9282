#pragma once

#include <array>
#include <memory>

#include "fs/posix/open_files/domain_cache.h"

namespace rdmarpc::fs::posix {

/// Whether an operation can come to wait for its file's lock or flush.
enum class Use { look, change };

/// One export's part of the server's cache of open files. A node leaves only when no call holds it,
/// or when its file is deleted. Nothing here waits for a flush, except close().
class NodeCache {
 public:
  NodeCache(std::shared_ptr<DomainCache> domain, std::shared_ptr<Storage> storage);
  ~NodeCache();
  NodeCache(const NodeCache&) = delete;
  NodeCache& operator=(const NodeCache&) = delete;

  std::shared_ptr<Node> find(const FileId& id, Use use, Clock::time_point now);
  /// As find() for Use::look, for a thread that must not block. Without `now`, the file is not
  /// marked as used.
  Node::Loan borrow(const FileId& id, std::optional<Clock::time_point> now = {}) const;
  /// Returns the file's node, which keeps `file` unless there is one already. `read_write` is as
  /// for Node.
  std::shared_ptr<Node> insert(const FileId& id, Opened file, bool read_write);
  /// Takes a file from a thread that must not block, which needs has_room_at_once(). The file
  /// enters the cache only if it was passed here recently too, since a pass over many files would
  /// gain nothing from caching. Otherwise it is closed soon after the loan.
  Node::Loan take_and_lend(const FileId& id, Opened file, Clock::time_point now);
  /// Whether a thread that must not block may open two more descriptors. If the cache is nearly
  /// full, this has files closed in the background.
  bool has_room_at_once();
  /// Has a descriptor of a regular file closed in the background. It never blocks.
  void close_later(const FileId& id, Fd file);
  /// Drops a deleted file from the cache without flushing it.
  void erase(const FileId& id);
  /// Flushes and closes the file's node now, unless it is in use.
  void close(const FileId& id);

  /// Closes a few unused files if the cache is full. To be called after a node has opened another
  /// descriptor.
  void make_room();
  /// Whether the cache is so far over its limit that an unstable write to a clean file must be
  /// flushed at once.
  bool is_overfull() const { return exceeds(domain_->limits().spare / 4); }
  /// Whether a call may keep another file open while it waits.
  bool has_room_to_wait();

 private:
  using Slot = DomainCache::Slot;

  /// How many more descriptors may be held if the bound is raised by `extra`. It may be negative.
  ptrdiff_t room_for_export(size_t extra) const;
  ptrdiff_t room_in_domain(size_t extra) const;
  bool exceeds(size_t extra) const {
    return room_for_export(extra) < 0 || room_in_domain(extra) < 0;
  }
  /// How many files are closed together in the background.
  size_t batch() const;

  // These three need the lock.
  Slot* slot_of(const FileId& id) const;
  void note_use(Slot& slot, Use use, Clock::time_point now) const;
  /// Gives the file's slot a node, which takes `file`, unless it has one.
  Slot& fill_slot(const FileId& id, Opened& file, bool read_write, Clock::time_point now);

  const std::shared_ptr<DomainCache> domain_;
  const std::shared_ptr<Storage> storage_;
  DomainCache::Slots slots_;
  /// The nodes that are in no slot share this. They take no writes.
  const std::shared_ptr<Writeback> no_writes_ = std::make_shared<Writeback>(storage_);
  /// This holds the low 32 bits of the inode numbers that take_and_lend() has seen recently. The
  /// index is the inode number modulo the array's size.
  std::array<std::atomic<uint32_t>, 1021> seen_lately_{};
};

}  // namespace rdmarpc::fs::posix
