#include "programs/nfs3/service.h"

#include <pwd.h>
#include <sys/resource.h>

#include <bit>
#include <cstdlib>

#include "programs/nfs3/server/exports.h"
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

void check(const ServiceOptions& options, const std::vector<ExportOptions>& exports) {
  validate(options);
  std::vector<ExportOptions> earlier;
  for (const ExportOptions& given : exports) {
    ExportOptions one = checked(given);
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
    common->descriptors = descriptors_for_each(options, table->list().size());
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

std::string Service::add_export(ExportOptions options) {
  options = checked(std::move(options));
  std::string path = options.path;
  std::unique_lock lock(state_->mutex);
  if (!state_->common) {
    auto common = std::make_shared<Common>();
    common->key = load_key(state_directory(state_->options));
    common->index_entries = state_->options.index_entries;
    state_->common = std::move(common);
    state_->share_descriptors();
    if (!acts_as_callers()) {
      log(LogLevel::info, "every NFS client acts as uid {}, whatever ids it sends", ::geteuid());
    }
  }
  // Opening the export may hang on its disk, which must not keep others from being changed.
  lock.unlock();
  auto added = std::make_shared<Export>(std::move(options), state_->common);
  if (const std::shared_ptr<Volume> volume = added->volume()) {
    log(LogLevel::info, "exporting {}, finding files by {}", path,
        volume->uses_index() ? "an index" : "kernel handles");
  }
  lock.lock();
  state_->table->add(added);
  state_->share_descriptors();
  return path;
}

bool Service::remove_export(std::string_view path) {
  const std::shared_ptr<Export> removed = state_->table->remove(export_path(path));
  if (removed) {
    const std::lock_guard lock(state_->mutex);
    state_->share_descriptors();
  }
  return removed != nullptr;
}

std::vector<ExportOptions> Service::exports() const { return state_->table->list(); }

}  // namespace rdmarpc::nfs3
