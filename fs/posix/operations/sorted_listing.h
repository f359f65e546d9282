#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fs/posix/open_files/node.h"

namespace rdmarpc::fs::posix {

/// A whole directory in the order of its names' hashes, which serve as cookies. It is for file
/// systems whose own positions shift when a name is removed, so that a listing would skip others.
/// The directory's Node keeps it between pages, until a listing ends or the node is closed.
class SortedListing {
 public:
  struct Entry {
    uint64_t inode = 0;
    std::string name;
    uint64_t cookie = 0;
  };

  /// Whether `cookie` can be one of an entry's, or is 0.
  static bool is_cookie(uint64_t cookie);

  /// Gives what the node has kept, if that is still true. Otherwise it reads `fd`, which the
  /// caller has opened.
  static Errc of(const File& directory, int fd, const Credentials& caller, uint64_t cookie,
                 std::shared_ptr<const SortedListing>& listing);

  std::span<const Entry> after(uint64_t cookie) const;

 private:
  Errc read(int fd);

  std::vector<Entry> entries_;
  Credentials caller_;
  int64_t ctime_ = 0;
  uint64_t changes_ = 0;
};

}  // namespace rdmarpc::fs::posix
