#include "fs/activity/activity.h"

#include <filesystem>

#include "fs/exports/restricted_handle.h"

namespace rdmarpc::fs {
namespace {

size_t number_of_this_thread() {
  static constinit std::atomic<size_t> threads{0};
  thread_local const size_t number = threads++;
  return number;
}

void add_traffic(ExportTraffic& total, const ExportTraffic& part) {
  total.calls += part.calls;
  total.read_bytes += part.read_bytes;
  total.written_bytes += part.written_bytes;
  for (const auto& [status, count] : part.errors) {
    total.errors[status] += count;
  }
  total.latency += part.latency;
}

}  // namespace

void Activity::count(const Export& exported, const Handle& file, const Operation& operation) {
  if (operation.is_out_of_space) {
    space_log_(LogLevel::warning, "{} has no space or quota left for uid {} ({})",
               exported.options().path, operation.uid, operation.error);
  }
  Stripe& stripe = stripes_[number_of_this_thread() % stripes_.size()];
  const std::lock_guard lock(stripe.mutex);
  ExportTraffic& traffic = stripe.by_export[exported.id()];
  ++traffic.calls;
  traffic.read_bytes += operation.read_bytes;
  traffic.written_bytes += operation.written_bytes;
  traffic.latency.add(operation.time);
  if (!operation.error.empty()) {
    ++traffic.errors[std::string(operation.error)];
  }
  const uint64_t bytes = operation.read_bytes + operation.written_bytes;
  for (auto& [watcher, interval] : stripe.by_watcher) {
    interval.users.add(operation.uid, {1, bytes});
    interval.files.add({reinterpret_cast<const char*>(file.data.data()), file.size}, {1, bytes});
  }
}

std::vector<ExportTraffic> Activity::traffic() const {
  std::vector<ExportTraffic> totals;
  for (const std::shared_ptr<Export>& exported : exports_->all()) {
    ExportTraffic& total =
        totals.emplace_back(ExportTraffic{exported->options().path, exported->id()});
    for (const Stripe& stripe : stripes_) {
      const std::lock_guard lock(stripe.mutex);
      if (const auto part = stripe.by_export.find(total.id); part != stripe.by_export.end()) {
        add_traffic(total, part->second);
      }
    }
  }
  return totals;
}

std::function<Busiest()> Activity::watch(size_t limit) {
  const uint64_t watcher = watchers_made_++;
  const std::shared_ptr<Activity> watched(this, [self = shared_from_this(), watcher](Activity*) {
    for (Stripe& stripe : self->stripes_) {
      const std::lock_guard lock(stripe.mutex);
      stripe.by_watcher.erase(watcher);
    }
  });
  take_interval(watcher, 0);
  return [watched, watcher, limit] { return watched->take_interval(watcher, limit); };
}

Busiest Activity::take_interval(uint64_t watcher, size_t limit) {
  Interval all;
  for (Stripe& stripe : stripes_) {
    std::unique_lock lock(stripe.mutex);
    const Interval part = std::exchange(stripe.by_watcher[watcher], {});
    lock.unlock();
    all.users.add(part.users);
    all.files.add(part.files);
  }
  Busiest busiest;
  for (const auto& [uid, count] : all.users.busiest(limit)) {
    busiest.users.push_back({std::to_string(uid), count.calls, count.bytes});
  }
  // A file has two handles, a full one and a restricted one.
  HeavyHitters<std::string> by_path;
  for (const auto& [handle, count] : all.files.busiest(limit)) {
    by_path.add(path_of(handle), count);
  }
  for (const auto& [path, count] : by_path.busiest(limit)) {
    busiest.files.push_back({path, count.calls, count.bytes});
  }
  return busiest;
}

std::string Activity::path_of(const std::string& handle_bytes) const {
  Handle handle{.size = static_cast<uint32_t>(handle_bytes.size())};
  std::ranges::copy(std::as_bytes(std::span(handle_bytes)), handle.data.begin());
  const ResolvedVolume holder = exports_->resolve_volume(export_id_of_any(handle).value_or(0));
  const std::string name = holder.exported ? holder.display_path_of(handle) : "";
  if (name.empty()) {
    return "(stale)";
  }
  const std::filesystem::path root = holder.exported->options().path;
  return name == "." ? root : root / name;
}

}  // namespace rdmarpc::fs
