#include "fs/posix/open_files/held_files.h"

namespace rdmarpc::fs::posix {

void HeldFiles::give_descriptor(Entry& entry, int fd, size_t limit) {
  if (!entry.fd && account_->held() < limit) {
    entry.charge.emplace(*account_);
    entry.fd.reset(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
  }
}

void HeldFiles::hold(const FileId& id, int fd) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[id];
  ++entry.holds;
  give_descriptor(entry, fd, budget_ / 2);
}

Fd HeldFiles::release(const FileId& id) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return --found->second.holds == 0 ? std::move(entries_.extract(found).mapped().fd) : Fd();
}

bool HeldFiles::keep_removed(const FileId& id, int fd) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) {
    return false;
  }
  give_descriptor(found->second, fd, budget_);
  return static_cast<bool>(found->second.fd);
}

bool HeldFiles::has_descriptor(const FileId& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.fd;
}

Fd HeldFiles::duplicate(const FileId& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  const bool is_held = found != entries_.end() && found->second.fd;
  return Fd(is_held ? ::fcntl(found->second.fd.get(), F_DUPFD_CLOEXEC, 0) : -1);
}

}  // namespace rdmarpc::fs::posix
