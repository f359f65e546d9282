#pragma once

#include <string>

#include "fs/posix/open_files/open_files.h"
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs::posix {

enum class Blocking { forbidden, allowed };

/// One attempt at an operation, with its caller's rights. It runs on one thread and never suspends.
/// Where blocking is forbidden, only open() and reader() may be used. They then give
/// Errc::try_later in place of anything that could wait.
class Operation {
 public:
  Operation(OpenFiles& files, Context& context, Blocking blocking = Blocking::allowed)
      : files_(files), context_(context), caller_(context.caller()), blocking_(blocking) {}

  OpenFiles& files() const { return files_; }
  Context& context() const { return context_; }
  const Credentials& caller() const { return caller_; }
  bool may_block() const { return blocking_ == Blocking::allowed; }

  /// These note the file's attributes in `ref` if it is found.
  Errc open(FileRef& ref, File& file) const;
  Errc open_directory(FileRef& ref, File& file) const;
  /// Finds a name with the caller's rights. ".." of the root is the root.
  Errc find(const File& directory, const std::string& name, File& child) const;

  /// Runs `work`, which returns a status, with the caller's ids.
  template <class Work>
  Errc as_caller(Work work) const {
    const ActAs scope(caller_);
    return failed(scope.status()) ? scope.status() : work();
  }

  /// Whether the caller is root or the file's owner.
  bool owns(const FileStat& stat) const { return caller_.owns(stat.stx_uid); }
  /// For a guest, whom as_caller() does not hold back, checks `mode` as for access(2).
  Errc check_guest(const File& file, int mode) const;
  /// These check the caller's right to a regular file's data, and give a descriptor for it.
  Errc reader(const File& file, int& fd) const;
  Errc writer(const File& file, int& fd) const;

 private:
  OpenFiles& files_;
  Context& context_;
  const Credentials& caller_;
  Blocking blocking_;
};

}  // namespace rdmarpc::fs::posix
