#pragma once

#include <string>

#include "fs/posix/open_files/open_files.h"
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs::posix {

/// One operation, with its caller's rights. Each wait may move it to another thread, so it has the
/// caller's ids only within as_caller(), which never suspends.
class Operation {
 public:
  Operation(OpenFiles& files, Context& context)
      : files_(files), context_(context), caller_(context.caller()) {}

  OpenFiles& files() const { return files_; }
  Context& context() const { return context_; }
  const Credentials& caller() const { return caller_; }

  /// These open the file, and store its attributes in `ref` if it is found. They may be cancelled,
  /// so they come before any change.
  Task<Errc> open(FileRef& ref, File& file, Use use = Use::look) const {
    return open(ref, file, use, false);
  }
  Task<Errc> open_directory(FileRef& ref, File& file, Use use = Use::look) const {
    return open(ref, file, use, true);
  }
  /// These are open() and then reader() or writer().
  Task<Errc> open_to_read(FileRef& ref, File& file, int& fd) const;
  Task<Errc> open_to_write(FileRef& ref, File& file, int& fd) const;
  /// As open(), but it never blocks, and gives Errc::try_later wherever it would have to.
  Errc borrow(FileRef& ref, File& file) const;
  /// Finds a name with the caller's rights. ".." of the root is the root.
  Errc find(const File& directory, const std::string& name, File& child) const;

  /// Runs `work`, which returns a status, with the caller's ids.
  template <class Work>
  Errc as_caller(Work work) const {
    const ActAs scope(caller_);
    return failed(scope.status()) ? scope.status() : work();
  }

  /// Whether the kernel gives the caller just what it gives the server.
  bool has_servers_ids() const { return !caller_.guest && caller_.uid == own_credentials().uid; }
  /// Whether the caller is root or the file's owner.
  bool owns(const FileStat& stat) const { return caller_.owns(stat.stx_uid); }
  /// For a guest, whom as_caller() does not restrict, checks `mode` as for access(2).
  Errc check_guest(const File& file, int mode) const;
  /// Reads the file's ACL, so that shards can judge callers until its ctime changes.
  void learn_acl(const File& file) const;
  /// Whether the caller may use a file in `mode`, as for access(2), by the mode and by what
  /// learn_acl() has found. It makes no system call, and false may only mean that it cannot tell.
  bool is_known_to_permit(const File& file, int mode) const;
  /// Gives the answer of access(2) for the caller without blocking, or else Errc::try_later.
  Errc check_at_once(const File& file, int mode) const;
  /// These check the caller's right to a regular file's data, and give a descriptor for it.
  Task<Errc> reader(const File& file, int& fd) const;
  Task<Errc> writer(const File& file, int& fd) const;
  /// As reader(), for a borrowed file whose data is in memory. Otherwise it gives -1.
  int reader_at_once(const File& file) const;

  /// The lock for a Change. Only an operation's first change may be cancelled.
  Task<AsyncMutex::Lock> lock(const File& file, IfAbandoned if_abandoned) const {
    return file.node->lock(context_, if_abandoned);
  }
  Task<Errc> flush(const File& file) const { return file.node->flush(context_); }

 private:
  Task<Errc> open(FileRef& ref, File& file, Use use, bool as_directory) const;
  bool is_known_to_be_readable(const File& file) const;
  /// Gives null if the ACL is not known. A file that has none gets one with no entries.
  std::shared_ptr<const Acl> known_acl(const File& file) const;
  /// Whether the kernel checks the server's own right to the file without reading its ACL anew.
  bool is_checked_from_memory(const File& file) const;
  std::optional<bool> known_right(const Credentials& identity, const File& file, int mode) const;

  OpenFiles& files_;
  Context& context_;
  const Credentials& caller_;
};

}  // namespace rdmarpc::fs::posix
