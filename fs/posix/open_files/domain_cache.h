// The open files of all exports on one file system, and the work that closes them.
//
// An export's NodeCache owns its slots, and they are on this cache's lists until it removes them.
// Whoever works on a slot without the lock owns the slot too, and afterwards checks that it is
// still in the cache. Nodes are handed out only under the lock, so a Node that only its slot owns
// is unused. The last owner of a Node or a slot closes a file, and so must not hold the lock when
// it drops its reference.
//
// A domain closes only its own files. One that hangs keeps its share of the descriptors, one
// closing thread and a few flushing ones, and holds up no other.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/list.h"
#include "fs/posix/open_files/node.h"
#include "fs/posix/resources.h"

namespace rdmarpc::fs::posix {

class DomainCache : public std::enable_shared_from_this<DomainCache> {
 public:
  static constexpr size_t max_flushes = 4;

  using Lock = std::unique_lock<std::mutex>;
  struct InDomain;
  struct InExport;
  struct ByAge;
  struct Slots;

  struct Slot : ListHook<InDomain>,
                ListHook<InExport>,
                ListHook<ByAge>,
                std::enable_shared_from_this<Slot> {
    FileId id;
    /// It is null once the slot has left the cache.
    Slots* owner = nullptr;
    std::shared_ptr<Writeback> writeback;
    /// It is null while only a mapping holds the file.
    std::shared_ptr<Node> node;
    Clock::time_point used_at;
    bool is_being_flushed = false;
  };

  /// One export's slots.
  struct Slots {
    std::unordered_map<FileId, std::shared_ptr<Slot>, HashOfInode> by_id;
    List<Slot, InExport> by_use;
  };

  DomainCache(std::shared_ptr<Resources> resources, uint64_t domain);

  const ResourceLimits& limits() const { return resources_->limits; }
  const std::shared_ptr<Account>& descriptors() const { return descriptors_; }
  const std::shared_ptr<Account>& mappings() const { return mappings_; }

  /// It guards the Slots of every export too, and is never held across a disk wait.
  Lock lock() { return Lock(mutex_); }

  /// Starts closing up to `count` unused files that need no flush, unless some are being closed
  /// already. It picks the least recently used of `slots`, or else of the domain. It never blocks,
  /// and takes the lock.
  void close_in_background(Slots* slots, size_t count);

  /// Takes a node that is in no slot, and has it closed in the background, with `batch` others or
  /// within a second. It never blocks, and takes the lock.
  void close_later(std::shared_ptr<Node> node, size_t batch);
  /// Closes at once the nodes from close_later() that belong to `storage`, or only those of one
  /// file. It takes the lock.
  void close_now(const Storage& storage, const FileId* id);

  // The rest needs the lock.

  /// Makes a slot with a node the last to be evicted.
  void note_use(Slot& slot);
  /// Starts the slot's idle time anew.
  void postpone_closing(Slot& slot, Clock::time_point now);
  /// The slot whose node was used least recently, or null.
  Slot* least_used() { return by_use_.empty() ? nullptr : &by_use_.front(); }

  /// Closes the slot's descriptors if that takes no flush, and otherwise has it flushed in the
  /// background. A slot in use is only marked as used. It releases the lock meanwhile.
  void evict(Lock& lock, Slot& victim);
  /// Flushes the file, and closes it unless it is used meanwhile. It releases the lock meanwhile.
  void flush_and_close(Lock& lock, Slot& victim);
  /// Takes a slot out of the cache.
  [[nodiscard]] static std::shared_ptr<Slot> remove(Slot& slot);

 private:
  void queue_flush(Slot& slot);
  bool has_files_to_close() const { return !to_close_.empty() || !uncached_nodes_.empty(); }
  void start_closer();
  void start_flusher();
  void start_timer();

  // These three run in the background, and take the lock.
  void on_timer();
  void close_idle_files();
  void flush_next();

  const std::shared_ptr<Resources> resources_;
  const uint64_t domain_;
  const std::shared_ptr<Account> descriptors_;
  const std::shared_ptr<Account> mappings_;

  std::mutex mutex_;
  // On each list the oldest comes first.
  /// The slots whose nodes may be evicted.
  List<Slot, InDomain> by_use_;
  /// A slot is on one of these two, unless it is being flushed.
  List<Slot, ByAge> by_age_;
  List<Slot, ByAge> to_flush_;
  /// These have left the cache, and only wait for the closing thread.
  std::vector<std::shared_ptr<Slot>> to_close_;
  std::vector<std::shared_ptr<Node>> uncached_nodes_;
  bool has_full_batch_ = false;
  /// It is set from when `to_close_` is filled until its files are closed.
  std::atomic<bool> is_making_room_{false};
  bool has_timer_ = false;
  bool has_closer_ = false;
  size_t flushers_ = 0;
};

}  // namespace rdmarpc::fs::posix
