#include "fs/posix/open_files/creators.h"

#include <algorithm>
#include <utility>

namespace rdmarpc::fs::posix {
namespace {

constexpr std::chrono::minutes creator_lifetime{2};
constexpr size_t max_creators = 4096;

}  // namespace

void Creators::add(const FileId& id, uid_t creator, bool exclusive) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() == max_creators) {
    entries_.erase(std::ranges::min_element(entries_, {},
                                            [](const auto& entry) { return entry.second.expiry; }));
  }
  entries_[id] = {creator, exclusive, std::chrono::steady_clock::now() + creator_lifetime};
}

Creators::Entry* Creators::use(const FileId& id, uid_t uid) {
  const auto now = std::chrono::steady_clock::now();
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.creator != uid || now >= found->second.expiry) {
    return nullptr;
  }
  found->second.expiry = now + creator_lifetime;
  return &found->second;
}

bool Creators::is_creator(const FileId& id, uid_t uid) {
  const std::lock_guard lock(mutex_);
  return use(id, uid) != nullptr;
}

bool Creators::take_first_setattr(const FileId& id, uid_t uid) {
  const std::lock_guard lock(mutex_);
  Entry* entry = use(id, uid);
  return entry != nullptr && std::exchange(entry->awaits_attributes, false);
}

}  // namespace rdmarpc::fs::posix
