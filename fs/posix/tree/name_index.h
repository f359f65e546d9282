#pragma once

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/list.h"

namespace rdmarpc::fs::posix {

class NameIndex;

/// Bounds the indexes of all exports together. Names are evicted from the largest index.
class IndexBudget {
 public:
  explicit IndexBudget(size_t capacity) : capacity_(capacity) {}

  size_t size() const { return size_; }

 private:
  friend NameIndex;

  bool is_full() const { return size_ >= capacity_; }
  /// The caller holds no index's lock.
  void make_room();

  const size_t capacity_;
  std::atomic<size_t> size_{0};
  std::mutex mutex_;
  std::vector<NameIndex*> indexes_;
};

/// Where files were last seen, by inode number. It is bounded and only a hint: whoever follows a
/// path from here must check what is at its end.
class NameIndex {
 public:
  using Path = std::vector<std::string>;

  /// `budget` must outlive this.
  NameIndex(uint64_t root, size_t capacity, IndexBudget& budget);
  ~NameIndex();
  NameIndex(const NameIndex&) = delete;
  NameIndex& operator=(const NameIndex&) = delete;

  /// Records a name that a client has used. It may evict the least recently used name.
  void remember(uint64_t inode, uint64_t parent, std::string_view name);
  /// Records a name that a search came across. It evicts nothing, and returns false if the index is
  /// full.
  bool offer(uint64_t inode, uint64_t parent, std::string_view name);
  void forget(uint64_t inode, uint64_t parent, std::string_view name);

  /// The known paths from the root to a file, the likeliest first.
  std::vector<Path> paths(uint64_t inode);
  /// Writes the likeliest path at the end of `space`, or gives null. It allocates nothing.
  const char* write_path(uint64_t inode, std::span<char> space) const;

  /// Notes that a file had no ACL while it had this ctime.
  void note_no_acl(uint64_t inode, std::optional<int64_t> ctime);
  /// Undoes note_no_acl(). Call it when the kernel may have reloaded the inode, since a permission
  /// check would then read the ACL from disk.
  void forget_acl(uint64_t inode);
  bool had_no_acl(uint64_t inode, int64_t ctime) const;

 private:
  friend IndexBudget;

  struct Name {
    uint64_t parent;
    std::string text;
  };
  struct Item : ListHook<> {
    uint64_t inode = 0;
    /// The newest is last. A file with hard links has several.
    boost::container::small_vector<Name, 1> names;
    std::optional<int64_t> ctime_without_acl;
    /// Readers set this in place of moving the item in `by_use_`.
    mutable std::atomic<bool> was_read{false};

    bool is_called(uint64_t parent, std::string_view name) const {
      return !names.empty() && names.back().parent == parent && names.back().text == name;
    }
  };

  /// Finds an item with the lock shared, and keeps it from being evicted next.
  const Item* read(uint64_t inode) const;

  static void remove_name(Item& item, uint64_t parent, std::string_view name);
  static void add_name(Item& item, uint64_t parent, std::string_view name);
  /// Marks `inode` and all above it as used, and adds their names to `path` from the bottom up.
  /// False if the chain does not reach the root.
  bool climb(uint64_t inode, Path* path);
  void touch(Item& item);
  Item& add_item(uint64_t inode);
  void remove_item(uint64_t inode);
  /// Evicts the least recently used names until `size` are left.
  void shrink_to(size_t size);

  const uint64_t root_;
  const size_t capacity_;
  IndexBudget& budget_;
  /// The budget reads this without the lock.
  std::atomic<size_t> size_{0};
  mutable std::shared_mutex mutex_;
  std::unordered_map<uint64_t, Item> items_;
  List<Item> by_use_;  ///< The least recently used first.
};

}  // namespace rdmarpc::fs::posix
