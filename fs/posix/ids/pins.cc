#include "fs/posix/ids/pins.h"

#include <sys/inotify.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <unordered_set>

#include "base/log.h"
#include "fs/posix/system_calls.h"
#include "rdmarpc/error.h"

namespace rdmarpc::fs::posix {
namespace {

constexpr size_t max_ids_of_a_file = 4;

std::atomic<size_t> watches_of_process{0};

size_t max_watches() {
  static const size_t half = [] {
    size_t limit = 0;
    return std::ifstream("/proc/sys/fs/inotify/max_user_watches") >> limit ? limit / 2 : 4096;
  }();
  return half;
}

}  // namespace

Pins::Pins(const std::string& path) : inotify_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  if (!inotify_) {
    throw Error(
        fmt::format("cannot export {}: its file system needs inotify, which says: {}; raise "
                    "fs.inotify.max_user_instances",
                    path, errno_text(errno)));
  }
  max_watches();
}

Pins::~Pins() { watches_of_process -= watches_.size(); }

std::optional<Pins::Pin> Pins::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  drop_ended();
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) {
    return std::nullopt;
  }
  watches_.splice(watches_.end(), watches_, found->second);
  return found->second->pin;
}

const std::vector<FileId>* Pins::add_ids(const std::string& key, const Pin& pin) {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) {
    return nullptr;
  }
  std::vector<FileId>& ids = found->second->pin.ids;
  for (const FileId& id : pin.ids) {
    if (ids.size() < max_ids_of_a_file && std::ranges::count(ids, id) == 0) {
      ids.push_back(id);
    }
  }
  return &ids;
}

std::vector<FileId> Pins::add(const std::string& key, int fd, const Pin& pin) {
  std::unique_lock lock(mutex_);
  drop_ended();
  if (const std::vector<FileId>* ids = add_ids(key, pin)) {
    return *ids;
  }
  const int number = start_watch(lock, fd);
  // Another thread may have pinned the file meanwhile, with the same watch.
  if (const std::vector<FileId>* ids = add_ids(key, pin)) {
    return *ids;
  }
  if (number < 0) {
    return pin.ids;
  }
  // An inode keeps its watch if its key changes, as a file's number can when it is copied up.
  if (const auto found = by_number_.find(number); found != by_number_.end()) {
    Watch& watch = *found->second;
    by_key_.erase(std::exchange(watch.key, key));
    by_key_.emplace(key, found->second);
    return watch.pin.ids.empty() ? pin.ids : watch.pin.ids;
  }
  const auto watch = watches_.insert(watches_.end(), {key, number, pin});
  by_key_.emplace(key, watch);
  by_number_.emplace(number, watch);
  ++watches_of_process;
  return pin.ids;
}

int Pins::start_watch(std::unique_lock<std::mutex>& lock, int fd) {
  bool needs_room = watches_of_process >= max_watches();
  for (int attempt = 0; attempt < 4; ++attempt) {
    if (needs_room && !watches_.empty()) {
      drop(watches_.begin());
    }
    Starting starting;
    starting_.push_back(starting);
    lock.unlock();
    const int number = ::inotify_add_watch(inotify_.get(), ProcPath(fd).c_str(), IN_DELETE_SELF);
    needs_room = number < 0 && errno == ENOSPC;
    lock.lock();
    drop_ended();
    if (number < 0 && (!needs_room || watches_.empty())) {
      break;
    }
    if (number >= 0 && !starting.any_may_have_ended &&
        std::ranges::count(starting.ended, number) == 0) {
      return number;
    }
  }
  return -1;
}

void Pins::note_end(int number) {
  for (Starting& each : starting_) {
    each.ended.push_back(number);
  }
}

void Pins::remove(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    drop(found->second);
  }
}

// inotify reports the end of a watch before the inode is freed, and so before another inode can
// reuse its key.
void Pins::drop_ended() {
  // Only the events of a directory's entries have names, and none of those is asked for.
  std::array<std::byte, 256 * sizeof(inotify_event)> events;
  for (ssize_t size = 0; (size = ::read(inotify_.get(), events.data(), events.size())) > 0;) {
    for (size_t at = 0; at < static_cast<size_t>(size); at += sizeof(inotify_event)) {
      inotify_event event{};
      std::memcpy(&event, &events[at], sizeof event);
      if ((event.mask & IN_Q_OVERFLOW) != 0) {
        drop_watches_missing_from_fdinfo();
      } else if (const auto found = by_number_.find(event.wd); found != by_number_.end()) {
        drop(found->second);
      } else {
        note_end(event.wd);
      }
    }
  }
}

void Pins::drop_watches_missing_from_fdinfo() {
  constexpr std::string_view prefix = "inotify wd:";
  for (Starting& each : starting_) {
    each.any_may_have_ended = true;
  }
  std::unordered_set<int> listed;
  std::ifstream info(fmt::format("/proc/self/fdinfo/{}", inotify_.get()));
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with(prefix)) {
      listed.insert(std::stoi(line.substr(prefix.size()), nullptr, 16));
    }
  }
  for (auto next = watches_.begin(); next != watches_.end();) {
    if (const auto watch = next++; !listed.contains(watch->number)) {
      drop(watch);
    }
  }
}

void Pins::drop(Watches::iterator watch) {
  ::inotify_rm_watch(inotify_.get(), watch->number);
  note_end(watch->number);
  by_key_.erase(watch->key);
  by_number_.erase(watch->number);
  watches_.erase(watch);
  --watches_of_process;
}

}  // namespace rdmarpc::fs::posix
