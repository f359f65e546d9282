#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "fs/posix/open_files/node.h"

namespace rdmarpc::fs::posix {

/// The open files of one export. A node leaves only when no call holds it and it is flushed, or
/// when its file is deleted. A thread closes idle ones, since an open file keeps its blocks after a
/// local delete, and one open for writing cannot be run.
class NodeCache {
 public:
  /// `descriptors` is the bound. It may change, and must outlive this.
  explicit NodeCache(const std::atomic<size_t>& descriptors);
  ~NodeCache();

  std::shared_ptr<Node> find(const FileId& id, Clock::time_point now);
  /// As find(), for a thread that must not block. It does not count as a use.
  Node::Loan borrow(const FileId& id);
  /// Returns the file's node, which is another if it had one. May flush others to make room.
  std::shared_ptr<Node> insert(std::shared_ptr<Node> node);
  /// For a file that is deleted.
  void erase(const FileId& id);
  /// Flushes and closes the file's node now, unless it is in use.
  void close(const FileId& id);

 private:
  struct Slot {
    std::shared_ptr<Node> node;
    Clock::time_point used_at;
  };
  using Slots = std::list<Slot>;
  struct ByInode {
    size_t operator()(const FileId& id) const noexcept { return id.inode; }
  };

  /// Closes the node unless it is in use. Lets go of the lock meanwhile.
  void retire(std::unique_lock<std::mutex>& lock, std::shared_ptr<Node> node);
  void sweep();

  const std::atomic<size_t>& descriptors_;
  std::mutex mutex_;  ///< It is never held across a disk wait.
  std::condition_variable wake_;
  bool stopping_ = false;
  Slots slots_;  ///< The least recently used first.
  std::unordered_map<FileId, Slots::iterator, ByInode> by_id_;
  std::thread sweeper_;
};

}  // namespace rdmarpc::fs::posix
