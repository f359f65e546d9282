#pragma once

#include <optional>
#include <string>

#include "programs/nfs3/server/handle.h"
#include "programs/nfs3/server/local.h"

namespace rdmarpc::nfs3 {

/// An exported directory and its borders. Every descriptor that the server holds came from here,
/// one name at a time and without following a link.
class Tree {
 public:
  /// `hidden` is a file that cannot be looked up. Throws Error.
  explicit Tree(const std::string& path, const FileStat& hidden = {});

  /// Open for reading.
  int root() const { return root_.fd.get(); }
  const FileStat& root_stat() const { return root_.stat; }
  const FileId& root_id() const { return root_id_; }
  bool is_root(const FileStat& stat) const { return same_file(stat, root_.stat); }

  NfsStat open_root(Opened& file) const;
  /// `name` has no slash. Another mount is ACCES. Check the result of ".." with contains().
  NfsStat open_child(int directory, const char* name, Opened& child) const;

  /// Whether this process may use open_by_id() here.
  bool opens_by_id() const { return opens_by_id_; }
  void never_open_by_id() { opens_by_id_ = false; }
  NfsStat open_by_id(const FileId& id, Opened& file) const;

  NfsStat identify(const Opened& file, FileId& id) const;

  /// STALE for what has been moved out of the tree. That is exact for a directory. For another
  /// file the kernel may know no name, or only one of several, and then it passes.
  NfsStat contains(int fd, const FileStat& stat) const;

 private:
  void choose_tags(const std::string& path);

  Opened root_;
  FileStat hidden_;
  TagKind kind_ = TagKind::kernel_handle;
  int handle_flags_ = AT_EMPTY_PATH;
  FileId root_id_;
  bool opens_by_id_ = false;
};

}  // namespace rdmarpc::nfs3
