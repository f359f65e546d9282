#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace rdmarpc::fs {

/// Counts calls and bytes by key in bounded memory. When it is full it forgets the less busy half,
/// so a key that stands out is kept, and no count is ever too high.
template <class Key>
class HeavyHitters {
 public:
  struct Count {
    uint64_t calls = 0;
    uint64_t bytes = 0;
  };
  using Entry = std::pair<Key, Count>;

  static constexpr size_t capacity = 4096;

  void add(const Key& key, const Count& more) {
    if (counts_.size() == capacity && !counts_.contains(key)) {
      const std::vector<Entry> kept = busiest(capacity / 2);
      counts_ = {kept.begin(), kept.end()};
    }
    Count& count = counts_[key];
    count.calls += more.calls;
    count.bytes += more.bytes;
  }

  void add(const HeavyHitters& other) {
    for (const auto& [key, count] : other.counts_) {
      add(key, count);
    }
  }

  /// The entries are not sorted.
  std::vector<Entry> busiest(size_t limit) const {
    std::vector<Entry> entries(counts_.begin(), counts_.end());
    if (limit < entries.size()) {
      std::ranges::nth_element(entries, entries.begin() + static_cast<ptrdiff_t>(limit),
                               std::greater(),
                               [](const Entry& entry) { return entry.second.calls; });
      entries.resize(limit);
    }
    return entries;
  }

 private:
  std::unordered_map<Key, Count> counts_;
};

}  // namespace rdmarpc::fs
