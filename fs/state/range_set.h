#pragma once

#include <map>
#include <optional>
#include <vector>

#include "rdmarpc/fs/locks.h"

namespace rdmarpc::fs {

/// One owner's locks on one file. As in POSIX, a new lock replaces what it overlaps, and adjacent
/// locks of the same kind merge.
class RangeSet {
 public:
  bool empty() const { return locks_.empty(); }
  size_t size() const { return locks_.size(); }

  void set(const RangeLock& lock);
  void erase(const ByteRange& range);

  /// The locks that overlap the range, whole and in order.
  std::vector<RangeLock> overlapping(const ByteRange& range = {}) const;
  /// The first lock that would keep another owner from `wanted`.
  std::optional<RangeLock> conflict(const RangeLock& wanted) const;
  /// Whether set() would change nothing.
  bool has(const RangeLock& lock) const;
  /// Tells whether erase() would split a lock in two.
  bool is_split_by(const ByteRange& range) const;

 private:
  /// The key is the first byte.
  using Locks = std::map<uint64_t, RangeLock>;

  /// The first lock that does not end before this byte.
  Locks::const_iterator from(uint64_t byte) const;

  Locks locks_;
};

}  // namespace rdmarpc::fs
