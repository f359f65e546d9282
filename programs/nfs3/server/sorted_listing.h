#pragma once

#include <memory>
#include <span>
#include <vector>

#include "programs/nfs3/server/node.h"

namespace rdmarpc::nfs3 {

/// A whole directory in the order of its names' hashes, which serve as cookies. It is for file
/// systems whose own positions shift when a name is removed, so that a listing would skip others.
/// The directory's Node keeps it between pages, until a listing ends or the node is closed.
class SortedListing {
 public:
  /// Whether `cookie` can be one of an entry's, or is 0.
  static bool is_cookie(uint64_t cookie);

  /// Gives what the node has kept, if that is still true. Otherwise it reads `fd`, which the
  /// caller `uid` has opened.
  static NfsStat of(const File& directory, int fd, uid_t uid, uint64_t cookie,
                    std::shared_ptr<const SortedListing>& listing);

  std::span<const Entry> after(uint64_t cookie) const;

 private:
  NfsStat read(int fd);

  std::vector<Entry> entries_;
  uid_t uid_ = 0;
  int64_t ctime_ = 0;
  uint64_t changes_ = 0;
};

}  // namespace rdmarpc::nfs3
