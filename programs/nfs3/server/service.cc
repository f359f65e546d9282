#include <algorithm>
#include <bit>

#include "fs/exports/export_manager.h"
#include "fs/state/lock_state.h"
#include "programs/nfs3/protocol.h"
#include "programs/nfs3/server/programs.h"
#include "rdmarpc/error.h"
#include "rdmarpc/nfs.h"

namespace rdmarpc::nfs {
namespace {

fs::ExportManager::Options validated(const ServiceOptions& options) {
  if (options.max_payload < 4096) {
    throw InvalidArgument("the payload limit is too small for NFS: make it at least 4 KiB");
  }
  if (options.index_entries < 16) {
    throw InvalidArgument("the NFS index is too small: give it at least 16 entries");
  }
  return {options.state_directory, options.open_files, options.index_entries};
}

}  // namespace

void check(const ServiceOptions& options, const std::vector<fs::ExportOptions>& exports,
           const std::vector<std::string>& served) {
  fs::ExportManager::check(validated(options), exports, served);
}

struct Service::State {
  std::shared_ptr<fs::ExportManager> exports;
  std::shared_ptr<fs::Activity> activity;
  std::shared_ptr<fs::SharedLockState> lock_state = std::make_shared<fs::SharedLockState>();
  uint32_t transfer_size = 0;
};

Service::Service(const ServiceOptions& options) : state_(std::make_shared<State>()) {
  state_->exports = std::make_shared<fs::ExportManager>(validated(options));
  state_->activity = std::make_shared<fs::Activity>(state_->exports->table());
  // Linux rounds rsize and wsize down to a power of two in any case.
  state_->transfer_size = static_cast<uint32_t>(
      std::bit_floor(std::min<size_t>(options.max_payload, nfs3::max_transfer)));
}

Service::~Service() = default;

std::shared_ptr<const fs::ExportTable> Service::table() const { return state_->exports->table(); }

std::shared_ptr<fs::SharedLockState> Service::lock_state() const { return state_->lock_state; }

uint32_t Service::transfer_size() const { return state_->transfer_size; }

void Service::add_to(Server& server) const {
  server.add(
      nfs3::make_nfs_program(state_->exports->table(), state_->activity, state_->transfer_size));
  server.add(nfs3::make_acl_program(state_->exports->table(), state_->activity));
  server.add(nfs3::make_mount_program(state_->exports->table()));
}

std::function<void()> Service::prepare_exports(std::vector<fs::ExportOptions> wanted,
                                               const std::vector<std::string>& reopen) {
  return state_->exports->prepare(std::move(wanted), reopen);
}

std::vector<std::string> Service::replaced_exports(std::chrono::milliseconds patience) const {
  return state_->exports->replaced_directories(patience);
}

std::vector<fs::ExportOptions> Service::exports() const { return state_->exports->table()->list(); }

fs::Activity& Service::activity() const { return *state_->activity; }

}  // namespace rdmarpc::nfs
