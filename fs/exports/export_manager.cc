#include "fs/exports/export_manager.h"

#include <algorithm>
#include <future>

#include "fs/exports/clients/host_names.h"

namespace rdmarpc::fs {
namespace {

using posix::FileStat;

std::string state_directory(const ExportManager::Options& options) {
  return options.state_directory.empty() ? default_state_directory() : options.state_directory;
}

void log_added(Export& added) {
  const ExportOptions& options = added.options();
  if (!options.is_local_directory()) {
    log(LogLevel::info, "exporting {} from {}", options.path,
        options.custom_backend ? "the program's own back end" : "memory");
  } else if (const std::shared_ptr<Volume> volume = added.volume()) {
    log(LogLevel::info, "exporting {}, finding files by {}", options.path,
        volume->tree().opens_by_id() ? "kernel handles" : "an index");
  }
}

}  // namespace

void ExportManager::check(const Options& options, const std::vector<ExportOptions>& exports,
                          const std::vector<std::string>& served) {
  DistinctExports distinct;
  for (const ExportOptions& given : exports) {
    ExportOptions one = given;
    one.path = export_path(given.path);
    if (std::ranges::count(served, one.path) == 0) {
      one = checked(std::move(one));
    } else {
      check_rules(one);
    }
    distinct.add(one);
  }
  if (!exports.empty()) {
    check_key(state_directory(options));
  }
}

void ExportManager::reserve_descriptors() {
  const size_t directories =
      std::ranges::count_if(table_->list(), &ExportOptions::is_local_directory);
  reserve_.emplace(directories == 0 ? 0
                                    : settings_->resources->limits.most_descriptors(directories));
}

std::shared_ptr<Export> ExportManager::open_export(ExportOptions wanted) {
  std::unique_lock lock(mutex_);
  if (!settings_) {
    auto fresh = std::make_shared<VolumeSettings>();
    fresh->key = load_key(state_directory(options_));
    fresh->resources = std::make_shared<posix::Resources>(
        posix::ResourceLimits::of_process(options_.open_files, options_.index_entries));
    settings_ = std::move(fresh);
    if (!acts_as_callers()) {
      log(LogLevel::info,
          "NFS is served as uid {}: other users may only read, unless an export has all_squash",
          ::geteuid());
    }
  }
  // Opening the export may hang on its disk, which must not keep others from being changed.
  lock.unlock();
  return make_shared_export(std::make_unique<Export>(std::move(wanted), settings_));
}

std::function<void()> ExportManager::prepare(std::vector<ExportOptions> wanted,
                                             const std::vector<std::string>& reopen) {
  std::vector<std::shared_ptr<Export>> all;
  std::vector<std::shared_ptr<Export>> added;
  DistinctExports distinct;
  for (ExportOptions& options : wanted) {
    options.path = export_path(options.path);
    distinct.add(options);
    // The disk of an export that stays is left alone, since it may hang.
    const std::shared_ptr<Export> earlier = table_->with_volume_for(options);
    if (!earlier || std::ranges::count(reopen, options.path) != 0) {
      all.push_back(added.emplace_back(open_export(checked(std::move(options)))));
    } else if (earlier->options() == options) {
      all.push_back(earlier);
    } else {
      check_rules(options);
      all.push_back(make_shared_export(std::make_unique<Export>(std::move(options), *earlier)));
    }
  }
  return [self = shared_from_this(), all = std::move(all), added = std::move(added)]() mutable {
    renew_host_names();
    for (const std::shared_ptr<Export>& each : all) {
      each->clients().prefetch();
    }
    {
      const std::lock_guard lock(self->mutex_);
      for (const std::shared_ptr<Export>& each : all) {
        if (each->options().size) {
          each->volume()->resize(each->options());
        }
      }
      self->table_->swap(all);
      self->reserve_descriptors();
    }
    for (const std::shared_ptr<Export>& each : added) {
      log_added(*each);
    }
  };
}

std::vector<std::string> ExportManager::replaced_directories(
    std::chrono::milliseconds patience) const {
  std::vector<std::pair<std::shared_ptr<Export>, Volume::Probe>> probes;
  for (const ExportOptions& options : table_->list()) {
    // A `mountpoint` export notices a replaced file system by itself.
    if (auto served = table_->with_volume_for(options);
        served && options.is_local_directory() && !options.mountpoint) {
      probes.emplace_back(served, served->volume()->probe_directory(options.path));
    }
  }
  const auto deadline = std::chrono::steady_clock::now() + patience;
  std::vector<std::string> replaced;
  for (auto& [served, probe] : probes) {
    const std::string& path = served->options().path;
    const FileStat root = served->volume()->tree().root_stat();
    if (probe.wait_until(deadline) != std::future_status::ready) {
      log(LogLevel::warning, "the export {} does not answer; check its file system", path);
    } else if (const std::optional<FileStat> now = probe.get(); !now) {
      log(LogLevel::warning, "no directory is found at {}; the one opened earlier stays exported",
          path);
    } else if (!posix::same_file(*now, root) || now->stx_mnt_id != root.stx_mnt_id) {
      replaced.push_back(path);
    }
  }
  return replaced;
}

}  // namespace rdmarpc::fs
