// Byte-range locks, as far as they concern a back end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs {

enum class LockKind : uint8_t { shared, exclusive };

/// The range includes both ends. By default it is the whole file, however that grows.
struct ByteRange {
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;

  bool overlaps(const ByteRange& other) const { return first <= other.last && other.first <= last; }
  bool operator==(const ByteRange& other) const = default;
};

struct RangeLock {
  LockKind kind = LockKind::shared;
  ByteRange range{};

  bool operator==(const RangeLock& other) const = default;
};

/// The locks that the server holds on one file for all of its clients together, against whoever
/// else uses the storage. They end with this object, which may outlive its back end. Its functions
/// are called one at a time, except for path(), and may block.
class StorageLocks {
 public:
  virtual ~StorageLocks() = default;

  /// Locks the range, and replaces any locks that this object already holds in it. It gives
  /// Errc::try_later, without waiting or changing anything, if another's lock is in the way.
  virtual Errc lock(const RangeLock& wanted) = 0;
  virtual Errc unlock(const ByteRange& range) = 0;
  /// One of the others' locks that is in the way, if there is any.
  virtual std::optional<RangeLock> conflict(const RangeLock& wanted) = 0;
  /// Returns the file's path for reports to an operator, or an empty string if it is not known.
  /// This function does not block.
  virtual std::string path() const = 0;
};

}  // namespace rdmarpc::fs
