#include "fs/exports/nested/nested_volumes.h"

#include <algorithm>
#include <mutex>

#include "base/log.h"
#include "rdmarpc/executor.h"

namespace rdmarpc::fs {
namespace {

constexpr std::chrono::seconds place_check_lifetime{1};
constexpr std::chrono::seconds nested_sweep_interval{10};
constexpr std::chrono::minutes nested_idle_time{5};
constexpr size_t most_empty_paths = 4096;

void delete_nested_volume(NestedVolume* closing) {
  if (Executor::current().is_current()) {
    const std::shared_ptr<posix::Resources> resources = closing->resources;
    if (resources->export_helpers.post(closing->place.storage_domain,
                                       [closing] { delete closing; })) {
      return;
    }
    log(LogLevel::warning, "cannot start a thread to close {}", escaped(closing->place.path));
  }
  delete closing;
}

}  // namespace

uint64_t id_of_mount(uint64_t export_id, std::string_view path) {
  return posix::digest_of({export_id}, path);
}

uint64_t id_of_subvolume(uint64_t mount_id, uint64_t subvolume) {
  return mount_id ^ posix::digest_of({subvolume});
}

NestedVolume::NestedVolume(NestedPlace where, bool force_index,
                           const std::shared_ptr<const VolumeSettings>& settings)
    : place(std::move(where)),
      volume({.path = place.path, .force_index = force_index}, place.id, settings),
      resources(settings->resources) {}

std::shared_ptr<NestedVolume> NestedVolumes::find(uint64_t id) {
  const std::shared_lock lock(mutex_);
  const auto found = open_.find(id);
  if (found == open_.end()) {
    return nullptr;
  }
  NestedVolume& nested = *found->second;
  if (const auto now = posix::Clock::now(); now >= nested.seen_at_.load() + place_check_lifetime) {
    if (!nested.is_in_place()) {
      return nullptr;
    }
    nested.seen_at_ = now;
  }
  return found->second;
}

std::shared_ptr<NestedVolume> NestedVolumes::add(std::unique_ptr<NestedVolume> opened,
                                                 uint64_t generation) {
  // If the volume is not kept, it closes after the lock is released.
  std::shared_ptr<NestedVolume> fresh(opened.release(), delete_nested_volume);
  const std::lock_guard lock(mutex_);
  if (generation != generation_) {
    return nullptr;
  }
  if (const auto earlier = open_.find(fresh->place.id); earlier != open_.end()) {
    if (earlier->second->place == fresh->place && earlier->second->is_in_place()) {
      return earlier->second;
    }
    close(earlier);
  }
  if (open_.size() >= fresh->resources->limits.nested_file_systems) {
    close(std::ranges::min_element(
        open_, {}, [](const Map::value_type& entry) { return entry.second->seen_at_.load(); }));
  }
  open_.emplace(fresh->place.id, fresh);
  plan_sweep();
  return fresh;
}

void NestedVolumes::clear() {
  const std::lock_guard lock(mutex_);
  ++generation_;
  while (!open_.empty()) {
    close(open_.begin());
  }
}

NestedVolumes::Map::iterator NestedVolumes::close(Map::iterator entry) {
  const std::shared_ptr<posix::Resources> resources = entry->second->resources;
  const uint64_t domain = entry->second->place.storage_domain;
  resources->export_helpers.post(domain, [last = std::move(entry->second)] {});
  return open_.erase(entry);
}

void NestedVolumes::plan_sweep() {
  if (!is_sweep_planned_ && !open_.empty()) {
    is_sweep_planned_ = open_.begin()->second->resources->timers.after(
        nested_sweep_interval, [weak = weak_from_this()] {
          if (const std::shared_ptr<NestedVolumes> self = weak.lock()) {
            self->sweep();
          }
        });
  }
}

void NestedVolumes::sweep() {
  const auto now = posix::Clock::now();
  const std::lock_guard lock(mutex_);
  for (auto entry = open_.begin(); entry != open_.end();) {
    const NestedVolume& nested = *entry->second;
    // A volume with pinned ids is never closed for being idle, since losing its pins could make
    // handles stale (see pinned_ids.h).
    const bool is_idle = now >= nested.seen_at_.load() + nested_idle_time &&
                         !nested.volume.tree().ids().are_pinned();
    entry = is_idle || !nested.is_in_place() ? close(entry) : std::next(entry);
  }
  is_sweep_planned_ = false;
  plan_sweep();
}

void NestedVolumes::remember_empty_directory_path(uint64_t number, std::string path) {
  const std::lock_guard lock(mutex_);
  if (empty_paths_.size() >= most_empty_paths && !empty_paths_.contains(number)) {
    empty_paths_.clear();
  }
  empty_paths_[number] = std::move(path);
}

std::optional<std::string> NestedVolumes::find_empty_directory_path(uint64_t number) const {
  const std::shared_lock lock(mutex_);
  const auto found = empty_paths_.find(number);
  return found == empty_paths_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace rdmarpc::fs
