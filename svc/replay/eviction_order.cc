#include "svc/replay/eviction_order.h"

#include <bit>

namespace rdmarpc::svc {

void EvictionOrder::resize(Sized& sized, size_t bytes, BySize& order) {
  sized.bytes = bytes;
  if (const size_t magnitude = std::bit_width(bytes); magnitude != sized.magnitude) {
    sized.unlink();
    sized.magnitude = magnitude;
    order.insert(sized);
  }
}

void EvictionOrder::add(Entry& entry, size_t bytes, const HostKey& host_key,
                        const GroupKey& group_key) {
  const auto [host_place, is_new_host] = hosts_.try_emplace(host_key);
  Host& host = host_place->second;
  const auto [group_place, is_new_group] = host.groups.try_emplace(group_key);
  Group& group = group_place->second;
  host.key = host_key;
  group.host = &host;
  group.key = group_key;
  group.entries.push_back(entry);
  entry.group_ = &group;
  entry.bytes_ = bytes;
  const size_t added = bytes + (is_new_group ? sizeof group : 0);
  resize(group, group.bytes + added, host.largest);
  resize(host, host.bytes + added, largest_);
  bytes_ += added + (is_new_host ? sizeof host : 0);
}

void EvictionOrder::remove(Entry& entry) {
  Group& group = *entry.group_;
  Host& host = *group.host;
  entry.unlink();
  const size_t removed = entry.bytes_ + (group.entries.empty() ? sizeof group : 0);
  resize(group, group.bytes - removed, host.largest);
  resize(host, host.bytes - removed, largest_);
  bytes_ -= removed;
  if (group.entries.empty()) {
    host.groups.erase(GroupKey(group.key));
  }
  if (host.groups.empty()) {
    bytes_ -= sizeof host;
    hosts_.erase(HostKey(host.key));
  }
}

EvictionOrder::Entry& EvictionOrder::next_to_evict() {
  auto& host = static_cast<Host&>(*largest_.begin());
  return static_cast<Group&>(*host.largest.begin()).entries.front();
}

}  // namespace rdmarpc::svc
