#pragma once

#include <memory>
#include <string>

#include "fs/exports/caller.h"
#include "fs/exports/exports.h"
#include "rdmarpc/call.h"
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs {

struct Written {
  size_t count = 0;
  uint64_t verifier = 0;
};

/// The export's rules changed while the call waited for a worker, so it must be let in anew.
struct ExportWithdrawn : Cancelled {
  ExportWithdrawn() : Cancelled("the export's rules have changed") {}
};

/// Gives an export's verdict on the caller. If that needs a name look-up, it waits on the shard
/// until the look-up is `patience` old.
Task<Verdict> await_verdict(Call& call, const Export& exported, std::chrono::seconds patience);

/// One RPC call within an export. A protocol reaches files only through this, so that every
/// protocol gets the same rules. It borrows the Call, and keeps the export open while it lives.
class ExportCall final : public Context {
 public:
  enum class Intent { look, change };

  explicit ExportCall(Call& call) : call_(call) {}

  // One of these two must succeed before anything else is used. The first is done with `exports`
  // before it first suspends.

  /// Lets the call into the export of `handle`, or says why not and logs a refusal.
  Task<Errc> enter(const ExportTable& exports, const Handle& handle, Intent intent);
  /// Lets in a call that has no handle yet, and is to get one.
  Task<Errc> enter_to_mount(std::shared_ptr<Export> exported);
  /// Why the caller was turned away, and what would help. It is empty if it was not.
  std::string_view refusal() const { return refusal_; }

  Call& call() const { return call_; }
  const Export& exported() const { return *export_; }
  Proof proof() const { return proof_; }

  const Credentials& caller() const override { return caller_; }
  std::span<std::byte> buffer(size_t size) override { return call_.buffer(size); }
  Task<> allow_blocking() override;
  Task<> wait(Callback<void(Waker)> enlist, IfAbandoned if_abandoned) override;
  std::stop_token stop_token() const override { return call_.stop_token(); }

  FileId root() const { return backend().root(); }
  /// Checks a handle's signature. One from another export gives Errc::cross_device.
  Errc resolve(const Handle& handle, FileRef& file) const;
  /// The handle is restricted if the call came with one, or has not earned a full one.
  Handle handle_of(const FileId& id) const;

  // These are the operations of Backend, with the checks that back ends rely on. Those that change
  // something need Intent::change.

  /// Notes the file's attributes in `file`.
  Task<Errc> describe(FileRef& file);
  Task<Result<Found>> lookup(FileRef& directory, const std::string& name);
  /// A host mounts for all of its users, so one whose ids are believed gets the server's rights.
  Task<Result<Found>> lookup_to_mount(FileRef& directory, const std::string& name);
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

  /// Fails an operation on `file` with `cause`, unless the file itself has a fault such as being
  /// stale. It notes the file's attributes.
  Task<Errc> refuse(FileRef& file, Errc cause);

 private:
  Backend& backend() const { return volume_->backend(); }
  /// Applies the rules of `export_`, which may be null. `full_handle` is as for proof_of().
  Task<Errc> admit(Intent intent, bool full_handle);
  /// As refuse(), for a file that has to be a directory.
  Task<Errc> refuse_name(FileRef& directory, Errc cause);

  Call& call_;
  std::shared_ptr<Export> export_;
  /// The export owns the rule.
  const ClientRule* rule_ = nullptr;
  /// A shard is never its last owner: only a `mountpoint` export lets go of its volume, and the
  /// calls to that end on workers.
  std::shared_ptr<Volume> volume_;
  Proof proof_ = Proof::none;
  bool gives_restricted_handles_ = true;
  Credentials caller_;
  std::string_view refusal_;
};

}  // namespace rdmarpc::fs
