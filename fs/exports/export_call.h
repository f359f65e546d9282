#pragma once

#include <memory>
#include <string>

#include "fs/exports/caller.h"
#include "fs/exports/exports.h"
#include "fs/exports/file_hold.h"
#include "fs/exports/nested/empty_directory.h"
#include "fs/exports/numbering.h"
#include "rdmarpc/call.h"
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs {

struct Written {
  size_t count = 0;
  uint64_t verifier = 0;
};

/// A file that was looked up. It may lie in another file system than its directory. Its `id` then
/// belongs to that file system's back end, so the call must enter that file system by `handle`, as
/// ExportCall::follow() does, before it uses the id.
struct LookupResult : Found {
  Handle handle{};
  Numbering numbering{};
};

/// The export's rules changed while the call waited for a worker, so it must be let in anew.
struct ExportWithdrawn : Cancelled {
  ExportWithdrawn() : Cancelled("the export's rules have changed") {}
};

/// Gives an export's verdict on the caller. If that needs a name look-up, it waits on the shard
/// until the look-up has run for `patience`.
Task<Verdict> await_verdict(Call& call, const Export& exported, std::chrono::seconds patience);

/// One RPC call within an export. A protocol reaches files only through this, so that every
/// protocol gets the same rules. It borrows the Call, and keeps the export open while it lives.
class ExportCall final : public Context {
 public:
  enum class Intent { read, change };

  explicit ExportCall(Call& call) : call_(call) {}
  /// This is for a protocol that has no MOUNT, such as NFS version 4. The call gives out only
  /// restricted handles (see restricted_handle.h), and no handle makes its AUTH_SYS ids trusted.
  /// The call's changes do not recall the delegations of `holder`.
  ExportCall(Call& call, Delegations::Holder holder)
      : call_(call), holder_(holder), protocol_lacks_mount_(true) {}

  // enter() or enter_to_mount() must succeed before anything else is used. `exports` must outlive
  // the call.

  /// Lets the call into the export of `handle`, or says why not and logs a refusal.
  Task<Errc> enter(const ExportTable& exports, const Handle& handle, Intent intent);
  /// Lets in a call that has no handle yet, and is to get one.
  Task<Errc> enter_to_mount(const ExportTable& exports, std::shared_ptr<Export> exported);
  /// Moves the call to the file system of a directory from lookup(), if it is not there already. An
  /// EmptyDirectory gives Errc::access_denied.
  Task<Errc> follow(const LookupResult& file);
  /// Checks whether a call that was let in with Intent::read may also make changes, and logs a
  /// refusal.
  Errc check_may_change();
  /// The call has changed something, so none of its later waits is cancelled.
  void note_change() { has_changed_ = true; }
  /// Why the caller was refused, and what would help. It is empty unless the caller was refused.
  std::string_view refusal() const { return refusal_; }

  Call& call() const { return call_; }
  /// Whether the handle named an export, whether or not the call was let in.
  bool has_export() const { return export_ != nullptr; }
  const Export& exported() const { return *export_; }
  /// Each nested file system has its own fsid.
  uint64_t fsid() const { return volume_->id(); }
  Numbering numbering() const {
    return {fsid(), nested_ ? std::optional(volume_->tree().root_id().inode) : std::nullopt};
  }
  uint64_t storage_domain() const { return nested_domain_.value_or(export_->storage_domain()); }
  IdentitySource identity_source() const { return identity_source_; }
  /// Returns the uid to show in reports, which is the uid that the call acts as. If the caller was
  /// refused or has not been identified, it is the uid in the AUTH_SYS credential, or nobody for
  /// any other flavour.
  uint32_t reported_uid() const;

  const Credentials& caller() const override { return caller_; }
  std::span<std::byte> buffer(size_t size) override { return call_.buffer(size); }
  bool can_send_from_file(uint64_t offset, size_t size) const override {
    return call_.can_send_from_file(offset, size);
  }
  bool fill_from_file(std::span<std::byte> buffer, int file, uint64_t offset) override {
    return call_.fill_from_file(buffer, file, offset);
  }
  Task<> allow_blocking() override;
  Task<> wait(Callback<void(Waker)> register_waker, IfAbandoned if_abandoned) override;
  std::stop_token stop_token() const override { return call_.stop_token(); }

  FileId root() const { return backend().root(); }
  /// Whether it is the EmptyDirectory that stands for a file system which is not served.
  bool is_empty_directory(const FileId& id) const { return is_empty_directory_kind(id.kind); }
  /// Checks a handle's signature. One from another export or file system gives Errc::cross_device.
  Errc resolve(const Handle& handle, FileRef& file) const;
  /// The handle is restricted if the call came with one, or its peer may not have a full one.
  Handle handle_of(const FileId& id) const;
  /// Returns the key under which the file's locks and opens are recorded (LockedFile in
  /// fs/state/lock_types.h). It is the file's full handle, so it is the same for callers that get
  /// restricted handles.
  std::string state_key(const FileId& id) const {
    const Handle full = volume_->handle_of(id);
    return {reinterpret_cast<const char*>(full.data.data()), full.size};
  }

  // These are the operations of Backend, with the checks that back ends rely on. Those that change
  // something need Intent::change.

  /// Sets `file.attributes`.
  Task<Errc> get_attributes(FileRef& file);
  Task<Result<LookupResult>> lookup(FileRef& directory, const std::string& name);
  /// Whether lookup() would go on into another file system.
  Task<bool> is_border(FileRef& directory, const std::string& name);
  /// As lookup(), but if access is denied to a caller whose AUTH_SYS ids are trusted, it tries
  /// again with the server's own credentials. That is because a host mounts on behalf of all of its
  /// users.
  Task<Result<LookupResult>> lookup_to_mount(FileRef& directory, const std::string& name);
  Task<Errc> list(FileRef& directory, const Listing& listing) {
    return backend().list(*this, directory, listing);
  }
  Task<Result<ReadData>> read(FileRef& file, uint64_t offset, uint32_t count) {
    return backend().read(*this, file, offset, count);
  }
  Task<Result<std::string>> read_link(FileRef& file) { return backend().read_link(*this, file); }
  Task<Result<uint32_t>> access(FileRef& file, uint32_t wanted);
  Task<Result<Usage>> usage(FileRef& file) { return backend().usage(*this, file); }
  Task<Result<Limits>> limits(FileRef& file) { return backend().limits(*this, file); }
  Task<Errc> set_attributes(FileRef& file, const NewAttributes& wanted,
                            std::optional<Time> expected_ctime);
  Task<Result<Acls>> get_acls(FileRef& file) { return backend().get_acls(*this, file); }
  Task<Errc> set_acls(FileRef& file, const NewAcls& wanted);
  Task<Result<Written>> write(FileRef& file, uint64_t offset, Bytes data, Stability stability);
  /// Gives the write verifier.
  Task<Result<uint64_t>> flush(FileRef& file);
  Task<Result<std::optional<Found>>> create(FileRef& directory, const std::string& name,
                                            const NewFile& wanted);
  Task<Errc> remove(FileRef& directory, const std::string& name);
  Task<Errc> remove_directory(FileRef& directory, const std::string& name);
  Task<Errc> rename(FileRef& from, const std::string& old_name, FileRef& to,
                    const std::string& new_name);
  Task<Errc> link(FileRef& file, FileRef& directory, const std::string& name);
  Task<Result<std::shared_ptr<StorageLocks>>> open_locks(FileRef& file, LockKind kind);

  // These are in export_extensions.cc.

  uint64_t change_attribute(const Attributes& file) const {
    return file.change != 0 ? file.change : backend().change_attribute(file);
  }
  Task<Result<std::shared_ptr<FileHold>>> hold(FileRef& file);
  Task<Result<uint64_t>> seek(FileRef& file, uint64_t offset, Content wanted);
  Task<Errc> fallocate(FileRef& file, uint64_t offset, uint64_t length, Content wanted);
  Task<Result<Written>> copy(FileRef& from, FileRef& to, const CopyRange& range);
  Task<Errc> clone(FileRef& from, FileRef& to, const CopyRange& range);
  Task<Result<std::string>> get_xattr(FileRef& file, const std::string& name);
  Task<Result<std::vector<std::string>>> list_xattrs(FileRef& file) {
    return backend().list_xattrs(*this, file);
  }
  Task<Errc> set_xattr(FileRef& file, const NewXattr& wanted);

  // These are in recalls.cc.

  /// Whether clients may be given delegations here. The export must have delegations, and the call
  /// must be neither in a nested file system nor on an EmptyDirectory.
  bool can_delegate() const;
  Delegations::File delegation_key(const FileId& id) const;
  /// Takes back other clients' delegations of a file, or gives Errc::try_later. No new one is
  /// granted until end_changes(). The operations that change a file do this by themselves.
  Task<Errc> recall(FileId id);
  /// Lets the changed files be delegated again. Call it before replying, since the client's next
  /// call can arrive before this object is destroyed.
  void end_changes() { changes_.clear(); }

  /// Fails an operation on `file` with `cause`, unless the file itself has a fault such as being
  /// stale. It sets `file.attributes`.
  Task<Errc> fail_with_attributes(FileRef& file, Errc cause);

 private:
  /// A call waits for the resolver only until the look-up of a host name is this old, since the
  /// call holds memory meanwhile. It then fails with Errc::try_later.
  static constexpr std::chrono::seconds lookup_patience{2};

  Backend& backend() const { return empty_ ? *empty_ : volume_->backend(); }
  Task<Errc> admit_handle(const Handle& handle, Intent intent);
  /// Applies the rules of `export_`, which may be null.
  Task<Errc> admit(Intent intent);
  std::string_view refusal_for_identity() const;
  Errc refuse_guest();
  void log_refusal() const;
  /// If `fault` is not Errc::ok, this fails as fail_with_attributes() does. Otherwise it recalls
  /// the file's delegations.
  Task<Errc> prepare_change(FileRef& file, Errc fault);
  bool must_recall() const;
  Task<Errc> recall_by_name(FileRef directory, const std::string& name);
  LookupResult reached(const Found& file) const { return {file, handle_of(file.id), numbering()}; }
  bool is_empty_directory_kind(uint8_t kind) const {
    return kind == posix::tag_kind::empty_directory && export_->options().is_local_directory();
  }
  /// As fail_with_attributes(), for a file that has to be a directory.
  Task<Errc> fail_with_directory_attributes(FileRef& directory, Errc cause);

  // These are in nested/crossing.cc. The functions that enter another file system give Errc::stale
  // if that file system is not served to the caller.

  /// Returns a second ExportCall for the same RPC call, in the export `exported`. That export's
  /// rules have not been applied to it yet.
  ExportCall sibling(std::shared_ptr<Export> exported) const;
  /// Lets the call into a nested file system that is not open. `id` and `claimed` are the volume id
  /// and the file id in the call's handle, whose signature has not been checked yet.
  Task<Errc> admit_unopened(uint64_t id, const FileId& claimed, Intent intent);
  /// Moves an admitted call to a file system that is nested in its export.
  Task<Errc> move_to(const NestedPlace& place);
  Task<Result<LookupResult>> lookup_nested(FileRef& directory, const std::string& name);
  Task<Result<LookupResult>> cross(const posix::Border& border);
  Task<Result<LookupResult>> cross_to_export(std::shared_ptr<Export> target, bool is_mount);
  /// Gives ".." of a nested file system's root.
  Task<Result<LookupResult>> leave_nested();
  Task<Result<LookupResult>> reach_root();
  /// Goes from the volume's root to the directory that holds `path`. It leaves the call there, with
  /// the server's rights, so it is only for a sibling().
  Task<Result<LookupResult>> reach_parent_of(std::string_view path);
  Task<Errc> enter_empty_directory(const Handle& handle);
  Result<std::string> path_of_empty_directory(const FileId& id) const;

  Call& call_;
  Delegations::Holder holder_ = 0;
  bool protocol_lacks_mount_ = false;
  bool has_changed_ = false;
  std::vector<Delegations::Change> changes_;
  const ExportTable* exports_ = nullptr;
  std::shared_ptr<Export> export_;
  /// The export owns the rule.
  const ClientRule* rule_ = nullptr;
  /// A shard is never its last owner: only a `mountpoint` export releases its volume, and calls to
  /// such an export finish on workers.
  std::shared_ptr<Volume> volume_;
  /// It is set if `volume_` is that of a nested file system.
  std::shared_ptr<NestedVolume> nested_;
  std::optional<uint64_t> nested_domain_;
  /// It takes the place of the back end for a call on an empty directory.
  std::unique_ptr<EmptyDirectory> empty_;
  /// Whether the call came with a full handle, and not a restricted one (see restricted_handle.h).
  /// It is always false for a protocol that has no MOUNT.
  bool has_full_handle_ = false;
  IdentitySource identity_source_ = IdentitySource::none;
  bool gives_restricted_handles_ = true;
  Credentials caller_;
  bool is_identified_ = false;
  std::string_view refusal_;
};

}  // namespace rdmarpc::fs
