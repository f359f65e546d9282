#include "fs/posix/open_files/storage.h"

namespace rdmarpc::fs::posix {

Storage::Storage(std::shared_ptr<const Tree> tree, std::string name,
                 std::shared_ptr<Account> descriptors, std::shared_ptr<Account> mappings)
    : tree_(std::move(tree)),
      name_(std::move(name)),
      residency_(tree_->root()),
      descriptors_(std::move(descriptors)),
      mappings_(std::move(mappings)) {}

Errc Storage::flush(int fd, bool data_only) {
  if (fd >= 0 && (data_only ? ::fdatasync(fd) : ::fsync(fd)) == 0) {
    return Errc::ok;
  }
  if ((fd < 0 || errno == EINVAL) && ::syncfs(tree_->root()) == 0) {
    return Errc::ok;
  }
  return fail(errno);
}

Task<Errc> Storage::flush_all(Context& context) {
  return whole_flushes_.flush(context, false, IfAbandoned::go_on,
                              [this](bool /*data_only*/) { return flush(-1, false); });
}

Errc Storage::fail(int error) {
  ++failures_;
  log_(LogLevel::error, "cannot flush to {}: {}; clients will send their uncommitted data again",
       name_, errno_text(error));
  // Never Errc::try_later: a second flush would succeed, with the data still lost.
  return error == ENOSPC || error == EDQUOT ? from_errno(error) : Errc::io;
}

}  // namespace rdmarpc::fs::posix
