// How a change waits for other clients to give their delegations of a file back.
#include "fs/exports/export_call.h"

namespace rdmarpc::fs {

Delegations::File ExportCall::delegation_key(const FileId& id) const {
  return {volume_->backend().storage_domain(), id.inode};
}

bool ExportCall::can_delegate() const {
  return !nested_ && !empty_ && export_->options().has_delegations();
}

bool ExportCall::must_recall() const {
  return export_->options().is_local_directory() ? exports_->delegations().covers_local_files.load()
                                                 : volume_->has_had_delegations.load();
}

Task<Errc> ExportCall::recall(FileId id) {
  using namespace std::chrono_literals;
  if (!must_recall()) {
    co_return Errc::ok;
  }
  Delegations& delegations = exports_->delegations();
  // A RAM disk is new after a restart, so nobody has an earlier delegation of its files.
  if (delegations.awaits_reclaims && export_->options().backend != BackendKind::memory) {
    co_return Errc::try_later;
  }
  // A healthy holder returns its delegation within a round trip, so the call waits briefly here.
  // Errc::try_later would make its client pause for much longer.
  for (std::chrono::milliseconds pause = 1ms;; pause *= 2) {
    if (Delegations::Change change = delegations.begin_change(delegation_key(id), holder_)) {
      changes_.push_back(std::move(change));
      co_return Errc::ok;
    }
    if (pause > 64ms) {
      co_return Errc::try_later;
    }
    co_await call_.resume_on_shard();
    Task<> sleep = call_.executor().sleep_for(pause);
    co_await sleep;
  }
}

Task<Errc> ExportCall::recall_by_name(FileRef directory, const std::string& name) {
  if (!must_recall()) {
    co_return Errc::ok;
  }
  // Only Errc::try_later is passed on from this lookup. Any other error is left for the operation
  // that makes the change to report.
  const Result<Found> found = co_await backend().lookup(*this, directory, name);
  if (!found || found->attributes.type != FileType::regular) {
    co_return found.error() == Errc::try_later ? Errc::try_later : Errc::ok;
  }
  co_return co_await recall(found->id);
}

}  // namespace rdmarpc::fs
