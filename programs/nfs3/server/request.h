#pragma once

#include <memory>
#include <optional>
#include <string>

#include "programs/nfs3/server/caller.h"
#include "programs/nfs3/server/exports.h"
#include "rdmarpc/call.h"

namespace rdmarpc::nfs3 {

/// One call on a worker thread, and the export's rules as they apply to it. The Files that it opens
/// must not outlive it.
class Request {
 public:
  enum class Intent { look, change };

  Request(Call& call, uint32_t transfer_size) : call_(call), transfer_size_(transfer_size) {}

  /// Lets the call into an export, or says why not. It must succeed before anything else is used.
  /// `full_handle` is as for proof_of().
  NfsStat enter(const ExportTable& exports, uint64_t export_id, Intent intent, bool full_handle);
  /// Why enter() turned the caller away, and what would help. Empty if it did not.
  std::string_view refusal() const { return refusal_; }

  Call& call() const { return call_; }
  /// rsize and wsize.
  uint32_t transfer_size() const { return transfer_size_; }
  const Export& exported() const { return *export_; }
  Volume& volume() const { return *volume_; }
  const Identity& caller() const { return caller_; }
  Proof proof() const { return proof_; }

  /// A handle from another export is XDEV. `attributes` are set if the file was found.
  NfsStat open(const Handle& handle, File& file, PostOpAttributes& attributes) const;
  NfsStat open_directory(const Handle& handle, File& file, PostOpAttributes& attributes) const;
  /// Opens the directory and checks the name. "." and ".." give `for_dots`.
  NfsStat open_parent(const Where& where, NfsStat for_dots, File& directory,
                      PostOpAttributes& attributes) const;
  /// Finds a checked name, with the caller's rights. ".." of the root is the root.
  NfsStat find(const File& directory, const std::string& name, File& child) const;

  /// Runs `work`, which returns a status, with the caller's ids.
  template <class Work>
  NfsStat as_caller(Work work) const {
    const ActAs scope(caller_);
    return failed(scope.status()) ? scope.status() : work();
  }

  /// Whether the caller is root or the file's owner.
  bool owns(const FileStat& stat) const {
    return !caller_.guest && (caller_.uid == 0 || caller_.uid == stat.stx_uid);
  }
  /// For a guest, whom as_caller() does not hold back, checks `mode` as for access(2).
  NfsStat check_guest(const File& file, int mode) const;
  /// Whether the caller may change nothing in the export.
  bool is_read_only() const { return caller_.guest || export_->options().read_only; }
  /// Checks the caller's right to a regular file's data, and gives a descriptor for it.
  NfsStat reader(const File& file, int& fd) const;
  NfsStat writer(const File& file, int& fd) const;

  /// Lets the shard answer this caller's next GETATTRs of the file, and with `reader` its READs
  /// too, where that cannot wait for a disk.
  void grant_shortcut(const Handle& handle, const File& file, int reader = -1) const;

 private:
  Call& call_;
  uint32_t transfer_size_;
  Shortcuts* shortcuts_ = nullptr;
  uint64_t epoch_ = 0;
  std::shared_ptr<Export> export_;
  std::shared_ptr<Volume> volume_;
  Proof proof_ = Proof::none;
  Identity caller_;
  std::string_view refusal_;
};

/// Refuses what is not one name in a directory.
NfsStat check_name(const std::string& name);

}  // namespace rdmarpc::nfs3
