// How a call is let into an export, and how it names files there.
#include "fs/exports/export_call.h"

#include "fs/exports/restricted_handle.h"
#include "fs/posix/users/identity.h"

namespace rdmarpc::fs {
namespace {

constexpr std::string_view needs_port =
    "the export is 'secure', and the port is not reserved; connect as root, or export 'insecure'";
constexpr std::string_view needs_handle =
    "the export is 'secure', and the client has not mounted it over TCP from a reserved port; "
    "mount as root, or export 'insecure'";
constexpr std::string_view needs_insecure_rdma =
    "NFS version 4 over RDMA cannot show which user is calling; mount with vers=3, or export "
    "'insecure_rdma' if every user of that host is trusted";
constexpr std::string_view needs_owner =
    "only the daemon's own user may change files, unless the export has all_squash";
constexpr std::string_view needs_port_to_change =
    "only the daemon's own user may change files, and without a reserved port a caller is "
    "anonymous; mount as root, or export 'insecure' or 'all_squash'";

}  // namespace

Task<Verdict> await_verdict(Call& call, const Export& exported, std::chrono::seconds patience) {
  using namespace std::chrono_literals;
  const Address& client = call.peer().address();
  Verdict verdict = exported.clients().judge(client);
  for (std::chrono::milliseconds pause = 1ms;
       verdict.undecided != nullptr && std::chrono::steady_clock::now() < verdict.since + patience;
       pause = std::min(2 * pause, 64ms)) {
    co_await call.resume_on_shard();
    Task<> sleep = call.executor().sleep_for(pause, call.stop_token());
    co_await sleep;
    verdict = exported.clients().judge(client);
  }
  if (verdict.undecided != nullptr) {
    static BoundedLog delays;
    delays(LogLevel::warning,
           "{} must wait for {} until the resolver tells whether it is among '{}'; check the "
           "resolver and that name",
           client.host(), exported.options().path, verdict.undecided->text());
  }
  co_return verdict;
}

Task<Errc> ExportCall::enter(const ExportTable& exports, const Handle& handle, Intent intent) {
  exports_ = &exports;
  gives_restricted_handles_ = protocol_lacks_mount_ || is_restricted(handle);
  has_full_handle_ = !gives_restricted_handles_;
  return admit_handle(handle, intent);
}

Task<Errc> ExportCall::admit_handle(const Handle& handle, Intent intent) {
  const std::optional<uint64_t> id = export_id_of_any(handle);
  if (!id) {
    co_return Errc::bad_handle;
  }
  ResolvedVolume resolved = exports_->resolve_volume(*id);
  export_ = std::move(resolved.exported);
  nested_ = std::move(resolved.nested);
  nested_domain_ = nested_ ? std::optional(nested_->place.storage_domain) : std::nullopt;
  Errc status = Errc::ok;
  if (export_) {
    status = co_await admit(intent);
  } else {
    const FileId claimed = claimed_file_of(handle);
    status = co_await admit_unopened(*id, claimed, intent);
  }
  if (!failed(status) && is_empty_directory_kind(claimed_kind_of(handle))) {
    status = co_await enter_empty_directory(handle);
  }
  log_refusal();
  co_return status;
}

void ExportCall::log_refusal() const {
  if (!refusal_.empty()) {
    static BoundedLog refusals;
    refusals(LogLevel::warning, "refused a call from {} to {}: {}",
             call_.peer().address().to_string(), export_->options().path, refusal_);
  }
}

std::string_view ExportCall::refusal_for_identity() const {
  if (identity_source_ != IdentitySource::none) {
    return {};
  }
  if (protocol_lacks_mount_ && call_.peer().traits().is_rdma) {
    // If `secure` is unset and the server does not act as its callers, a caller whose ids are not
    // trusted is normally served as anonymous. A version 4 caller on RDMA is refused instead, so
    // that the log can point to version 3, where MOUNT can make its ids trusted. With all_squash
    // its ids would make no difference, so it is then served.
    const bool ids_matter = rule_->is_secure() || rule_->squash != Squash::all;
    return ids_matter ? needs_insecure_rdma : "";
  }
  if (!rule_->is_secure()) {
    return {};
  }
  return call_.peer().traits().is_rdma ? needs_handle : needs_port;
}

Errc ExportCall::refuse_guest() {
  if (!caller_.guest) {
    return Errc::ok;
  }
  refusal_ = identity_source_ == IdentitySource::none ? needs_port_to_change : needs_owner;
  return Errc::access_denied;
}

Errc ExportCall::check_may_change() {
  const Errc status = rule_->read_only ? Errc::read_only : refuse_guest();
  log_refusal();
  return status;
}

Task<Errc> ExportCall::enter_to_mount(const ExportTable& exports,
                                      std::shared_ptr<Export> exported) {
  if (exported->is_withdrawn()) {
    throw ExportWithdrawn();
  }
  exports_ = &exports;
  export_ = std::move(exported);
  gives_restricted_handles_ = protocol_lacks_mount_ || !may_get_full_handle(call_.peer());
  const Errc status = co_await admit(Intent::read);
  if (protocol_lacks_mount_) {
    log_refusal();
  }
  co_return status;
}

Task<Errc> ExportCall::admit(Intent intent) {
  if (!export_) {
    co_return Errc::stale;
  }
  const Peer& peer = call_.peer();
  Verdict verdict = export_->clients().judge(peer.address());
  if (verdict.undecided != nullptr) {
    verdict = co_await await_verdict(call_, *export_, lookup_patience);
    if (export_->is_withdrawn()) {
      throw ExportWithdrawn();
    }
    if (verdict.undecided != nullptr) {
      co_return Errc::try_later;
    }
  }
  rule_ = verdict.rule;
  if (rule_ == nullptr) {
    refusal_ = "the export does not allow that address";
    co_return Errc::access_denied;
  }
  identity_source_ = identity_source_of(peer, *rule_, has_full_handle_);
  refusal_ = refusal_for_identity();
  if (!refusal_.empty()) {
    co_return Errc::not_permitted;
  }
  if (nested_ && nested_->place.needs_crossmnt() && !rule_->cross_mounts) {
    co_return Errc::stale;
  }
  if (intent == Intent::change && rule_->read_only) {
    co_return Errc::read_only;
  }
  if (nested_) {
    volume_ = {nested_, &nested_->volume};
  } else {
    if (export_->options().mountpoint) {
      co_await allow_blocking();
    }
    volume_ = export_->volume();
  }
  if (!volume_) {
    co_return Errc::try_later;
  }
  Errc status = identify_caller(*rule_, call_, identity_source_, false, caller_);
  if (status == Errc::try_later) {
    co_await allow_blocking();
    status = identify_caller(*rule_, call_, identity_source_, true, caller_);
  }
  is_identified_ = !failed(status);
  co_return !failed(status) && intent == Intent::change ? refuse_guest() : status;
}

uint32_t ExportCall::reported_uid() const {
  if (is_identified_ && refusal_.empty()) {
    return caller_.uid;
  }
  return call_.auth_sys() != nullptr ? call_.auth_sys()->uid : posix::nobody;
}

Task<> ExportCall::allow_blocking() {
  const bool waits_for_worker = !call_.on_worker();
  call_.set_storage_part(export_->nonzero_id());
  if (has_changed_) {
    co_await call_.resume_on_worker(storage_domain());
    co_return;
  }
  co_await call_.resume_on_worker(storage_domain(), IfAbandoned::cancel);
  if (waits_for_worker && export_->is_withdrawn()) {
    throw ExportWithdrawn();
  }
}

Task<> ExportCall::wait(Callback<void(Waker)> register_waker, IfAbandoned if_abandoned) {
  if_abandoned = has_changed_ ? IfAbandoned::go_on : if_abandoned;
  Task<> waiting = call_.wait(std::move(register_waker), if_abandoned, storage_domain());
  co_await waiting;
  if (if_abandoned == IfAbandoned::cancel && export_->is_withdrawn()) {
    throw ExportWithdrawn();
  }
}

Errc ExportCall::resolve(const Handle& handle, FileRef& file) const {
  if (const std::optional<uint64_t> export_id = export_id_of_any(handle); export_id != fsid()) {
    return export_id ? Errc::cross_device : Errc::bad_handle;
  }
  const std::optional<FileId> id = volume_->id_of_any(handle);
  if (!id) {
    return Errc::stale;
  }
  if (empty_ ? *id != empty_->root() : is_empty_directory(*id)) {
    return Errc::cross_device;
  }
  file.id = *id;
  return Errc::ok;
}

Handle ExportCall::handle_of(const FileId& id) const {
  const Handle full = volume_->handle_of(id);
  return gives_restricted_handles_ ? counterpart_of(full, volume_->key()) : full;
}

}  // namespace rdmarpc::fs
