// Chooses which reply a full cache forgets: the oldest of the largest group of the largest host. A
// group is one connection's calls to one procedure. So a flood of WRITEs pushes out only its own
// replies, and not the REMOVE whose reply was lost with another connection.
#pragma once

#include <array>
#include <boost/intrusive/set.hpp>
#include <map>

#include "base/list.h"

namespace rdmarpc::svc {

class EvictionOrder {
  struct Group;

 public:
  using HostKey = std::array<uint8_t, 16>;

  struct GroupKey {
    uint64_t connection = 0;
    uint32_t procedure_slot = 0;

    auto operator<=>(const GroupKey&) const = default;
  };

  /// The cache owns an Entry, and must remove() it before destroying it.
  class Entry : public ListHook<EvictionOrder> {
    friend EvictionOrder;
    Group* group_ = nullptr;
    size_t bytes_ = 0;
  };

  void add(Entry& entry, size_t bytes, const HostKey& host_key, const GroupKey& group_key);
  void remove(Entry& entry);
  /// There must be at least one entry.
  Entry& next_to_evict();
  /// This includes the EvictionOrder's own overhead.
  size_t bytes() const { return bytes_; }

 private:
  /// Sizes are compared by their power of two, so that few changes reorder anything.
  struct Sized : boost::intrusive::set_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    size_t bytes = 0;
    size_t magnitude = 0;

    /// Among equal magnitudes, the one that reached its magnitude earliest comes first.
    bool operator<(const Sized& other) const { return magnitude > other.magnitude; }
  };
  using BySize = boost::intrusive::multiset<Sized, boost::intrusive::constant_time_size<false>>;

  struct Host;

  struct Group : Sized {
    Host* host = nullptr;
    GroupKey key;
    List<Entry, EvictionOrder> entries;
  };

  struct Host : Sized {
    HostKey key{};
    BySize largest;
    std::map<GroupKey, Group> groups;
  };

  static void resize(Sized& sized, size_t bytes, BySize& order);

  BySize largest_;
  std::map<HostKey, Host> hosts_;
  size_t bytes_ = 0;
};

}  // namespace rdmarpc::svc
