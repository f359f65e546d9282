#pragma once

#include "fs/memory/inode_table.h"

namespace rdmarpc::fs::memory {

/// Finds the file of a FileRef, and notes its attributes there when the scope ends. The table's
/// lock is held throughout.
class InodeAccess {
 public:
  enum class Use { look, change };

  InodeAccess(InodeTable& inodes, FileRef& ref, Use use)
      : inodes_(inodes), ref_(ref), file_(inodes.find(ref.id)) {
    if (file_ != nullptr && use == Use::change) {
      ref.before = file_->attributes;
    }
  }
  ~InodeAccess() {
    // It is found again, since the operation may have destroyed it.
    if (const Inode* file = inodes_.find(ref_.id)) {
      ref_.attributes = file->attributes;
    }
  }
  InodeAccess(const InodeAccess&) = delete;
  InodeAccess& operator=(const InodeAccess&) = delete;

  /// False if the id is stale.
  explicit operator bool() const { return file_ != nullptr; }
  Inode& operator*() const { return *file_; }
  Inode* operator->() const { return file_; }

  /// Fails unless it is a regular file.
  Errc check_regular() const {
    if (file_ == nullptr) {
      return Errc::stale;
    }
    if (file_->is_directory()) {
      return Errc::is_directory;
    }
    return file_->attributes.type == FileType::regular ? Errc::ok : Errc::invalid;
  }

  /// Fails unless it is a directory on which the caller has these Permission bits.
  Errc check_directory(const Credentials& caller, unsigned needed) const {
    if (file_ == nullptr) {
      return Errc::stale;
    }
    if (!file_->is_directory()) {
      return Errc::not_directory;
    }
    return file_->permits(caller, needed) ? Errc::ok : Errc::access_denied;
  }

 private:
  InodeTable& inodes_;
  FileRef& ref_;
  Inode* file_;
};

}  // namespace rdmarpc::fs::memory
