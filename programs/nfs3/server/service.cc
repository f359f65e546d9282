#include "programs/nfs3/service.h"

#include <pwd.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <future>

#include "base/thread.h"
#include "programs/nfs3/server/exports.h"
#include "programs/nfs3/server/identity.h"
#include "programs/nfs3/server/programs.h"
#include "rdmarpc/error.h"

namespace rdmarpc::nfs3 {
namespace {

void validate(const ServiceOptions& options) {
  if (options.max_payload < 4096) {
    throw InvalidArgument("the payload limit is too small for NFS: make it at least 4 KiB");
  }
  if (options.index_entries < 16) {
    throw InvalidArgument("the NFS index is too small: give it at least 16 entries");
  }
}

std::string state_directory(const ServiceOptions& options) {
  return options.state_directory.empty() ? default_state_directory() : options.state_directory;
}

// Half of the process's descriptors are left for connections.
size_t descriptors_for_each(const ServiceOptions& options, size_t exports) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<size_t>(options.open_files, limit.rlim_cur / 2 / std::max<size_t>(exports, 1));
}

void log_added(Export& added) {
  if (const std::shared_ptr<Volume> volume = added.volume()) {
    log(LogLevel::info, "exporting {}, finding files by {}", added.options().path,
        volume->tree().opens_by_id() ? "kernel handles" : "an index");
  }
}

/// On a thread of its own, which a hung disk may keep. Nothing if there is no such directory.
std::future<std::optional<FileStat>> start_finding_directory(const std::string& path) {
  std::packaged_task<std::optional<FileStat>()> task([path] {
    FileStat stat{};
    const bool found =
        ::statx(AT_FDCWD, path.c_str(), 0, STATX_TYPE | STATX_INO | STATX_MNT_ID, &stat) == 0;
    return found && S_ISDIR(stat.stx_mode) ? std::optional(stat) : std::nullopt;
  });
  auto result = task.get_future();
  start_thread("nfs-probe", std::move(task)).detach();
  return result;
}

}  // namespace

std::string default_state_directory() {
  if (::geteuid() == 0) {
    return "/var/lib/rdmarpc";
  }
  if (const char* state = std::getenv("XDG_STATE_HOME"); state != nullptr && state[0] == '/') {
    return std::string(state) + "/rdmarpc";
  }
  const char* home = std::getenv("HOME");
  std::vector<char> buffer(16 << 10);
  passwd entry{};
  if (passwd* user = nullptr; home == nullptr || home[0] != '/') {
    ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &user);
    if (user == nullptr) {
      throw Error("this user has no home for the file handle key: name a state directory");
    }
    home = user->pw_dir;
  }
  return std::string(home) + "/.local/state/rdmarpc";
}

void check(const ServiceOptions& options, const std::vector<ExportOptions>& exports,
           const std::vector<std::string>& served) {
  validate(options);
  std::vector<ExportOptions> earlier;
  for (const ExportOptions& given : exports) {
    ExportOptions one = given;
    one.path = export_path(given.path);
    if (std::ranges::count(served, one.path) == 0) {
      one = checked(std::move(one));
    } else {
      check_identities(one);
    }
    for (const ExportOptions& other : earlier) {
      check_distinct(other, one);
    }
    earlier.push_back(std::move(one));
  }
  if (!exports.empty()) {
    check_key(state_directory(options));
  }
}

struct Service::State {
  ServiceOptions options;
  std::shared_ptr<ExportTable> table = std::make_shared<ExportTable>();
  std::mutex mutex;  ///< Keeps changes to the table apart.
  std::shared_ptr<Common> common;

  void share_descriptors() {
    if (common) {
      common->descriptors = descriptors_for_each(options, table->list().size());
    }
  }

  /// `wanted` has been through checked().
  std::shared_ptr<Export> open_export(ExportOptions wanted) {
    std::unique_lock lock(mutex);
    if (!common) {
      auto fresh = std::make_shared<Common>();
      fresh->key = load_key(state_directory(options));
      fresh->index_entries = options.index_entries;
      common = std::move(fresh);
      share_descriptors();
      if (!acts_as_callers()) {
        log(LogLevel::info,
            "NFS is served as uid {}: other users may only read, unless an export has all_squash",
            ::geteuid());
      }
    }
    // Opening the export may hang on its disk, which must not keep others from being changed.
    lock.unlock();
    return std::make_shared<Export>(std::move(wanted), common);
  }
};

Service::Service(ServiceOptions options) : state_(std::make_shared<State>()) {
  validate(options);
  state_->options = std::move(options);
}

Service::~Service() = default;

void Service::add_to(Server& server) const {
  // Linux rounds rsize and wsize down to a power of two in any case.
  const auto transfer_size = static_cast<uint32_t>(
      std::bit_floor(std::min<size_t>(state_->options.max_payload, max_transfer)));
  server.add(make_nfs_program(state_->table, transfer_size));
  server.add(make_mount_program(state_->table));
}

std::function<void()> Service::prepare_exports(std::vector<ExportOptions> wanted,
                                               const std::vector<std::string>& reopen) {
  std::vector<std::shared_ptr<Export>> all;
  std::vector<std::shared_ptr<Export>> added;
  for (ExportOptions& options : wanted) {
    options.path = export_path(options.path);
    for (const std::shared_ptr<Export>& other : all) {
      check_distinct(other->options(), options);
    }
    // The disk of an export that stays is left alone, since it may hang.
    const std::shared_ptr<Export> earlier = state_->table->with_volume_for(options);
    if (!earlier || std::ranges::count(reopen, options.path) != 0) {
      all.push_back(added.emplace_back(state_->open_export(checked(std::move(options)))));
    } else if (earlier->options() == options) {
      all.push_back(earlier);
    } else {
      check_identities(options);
      all.push_back(std::make_shared<Export>(std::move(options), *earlier));
    }
  }
  return [state = state_, all = std::move(all), added = std::move(added)]() mutable {
    {
      const std::lock_guard lock(state->mutex);
      state->table->swap(all);
      state->share_descriptors();
    }
    for (const std::shared_ptr<Export>& each : added) {
      log_added(*each);
    }
  };
}

std::vector<std::string> Service::replaced_exports(std::chrono::milliseconds patience) const {
  std::vector<std::pair<std::shared_ptr<Export>, std::future<std::optional<FileStat>>>> probes;
  for (const ExportOptions& options : exports()) {
    // One with `mountpoint` follows its file system unaided.
    if (auto served = state_->table->with_volume_for(options); served && !options.mountpoint) {
      probes.emplace_back(std::move(served), start_finding_directory(options.path));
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
    } else if (!same_file(*now, root) || now->stx_mnt_id != root.stx_mnt_id) {
      replaced.push_back(path);
    }
  }
  return replaced;
}

std::vector<ExportOptions> Service::exports() const { return state_->table->list(); }

}  // namespace rdmarpc::nfs3
