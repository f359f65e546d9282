#include "fs/state/range_set.h"

namespace rdmarpc::fs {

RangeSet::Locks::const_iterator RangeSet::from(uint64_t byte) const {
  const auto after = locks_.upper_bound(byte);
  const bool is_within = after != locks_.begin() && std::prev(after)->second.range.last >= byte;
  return is_within ? std::prev(after) : after;
}

void RangeSet::erase(const ByteRange& range) {
  for (const RangeLock& old : overlapping(range)) {
    locks_.erase(old.range.first);
    if (old.range.first < range.first) {
      locks_[old.range.first] = {old.kind, {old.range.first, range.first - 1}};
    }
    if (old.range.last > range.last) {
      locks_[range.last + 1] = {old.kind, {range.last + 1, old.range.last}};
    }
  }
}

void RangeSet::set(const RangeLock& lock) {
  erase(lock.range);
  const ByteRange with_neighbours{lock.range.first - (lock.range.first > 0 ? 1 : 0),
                                  lock.range.last + (lock.range.last < UINT64_MAX ? 1 : 0)};
  ByteRange joined = lock.range;
  for (const RangeLock& neighbour : overlapping(with_neighbours)) {
    if (neighbour.kind == lock.kind) {
      locks_.erase(neighbour.range.first);
      joined = {std::min(joined.first, neighbour.range.first),
                std::max(joined.last, neighbour.range.last)};
    }
  }
  locks_[joined.first] = {lock.kind, joined};
}

std::vector<RangeLock> RangeSet::overlapping(const ByteRange& range) const {
  std::vector<RangeLock> found;
  for (auto next = from(range.first); next != locks_.end() && next->first <= range.last; ++next) {
    found.push_back(next->second);
  }
  return found;
}

std::optional<RangeLock> RangeSet::conflict(const RangeLock& wanted) const {
  for (auto next = from(wanted.range.first);
       next != locks_.end() && next->first <= wanted.range.last; ++next) {
    if (wanted.kind == LockKind::exclusive || next->second.kind == LockKind::exclusive) {
      return next->second;
    }
  }
  return std::nullopt;
}

bool RangeSet::has(const RangeLock& lock) const {
  const auto found = from(lock.range.first);
  return found != locks_.end() && found->second.kind == lock.kind &&
         found->first <= lock.range.first && found->second.range.last >= lock.range.last;
}

bool RangeSet::is_split_by(const ByteRange& range) const {
  const auto found = from(range.first);
  return found != locks_.end() && found->first < range.first &&
         found->second.range.last > range.last;
}

}  // namespace rdmarpc::fs
