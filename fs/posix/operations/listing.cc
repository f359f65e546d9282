// Lists a directory. As a rule a cookie is the file system's own position in the directory, so the
// server keeps nothing between pages, and a page costs one seek and what it holds.
#include "fs/posix/operations/operations.h"
#include "fs/posix/operations/sorted_listing.h"

namespace rdmarpc::fs::posix {
namespace {

/// Describes the entries of one directory, and passes them to a Listing. It runs as the caller.
class PageWriter {
 public:
  PageWriter(const Operation& operation, const File& directory, const Listing& listing)
      : files_(operation.files()),
        directory_(directory),
        listing_(listing),
        may_look_up_(listing.with_files && !failed(operation.check_guest(directory, X_OK))) {}

  /// Returns false if the page is full.
  bool add(const char* name, uint64_t inode, uint64_t cookie) const {
    DirectoryEntry entry{name, inode, cookie};
    const bool up = entry.name == "..";
    if (up && files_.tree().is_root(directory_.stat)) {
      entry.inode = directory_.stat.stx_ino;
    }
    // Whatever cannot be looked up goes without its id and attributes.
    Opened child;
    FileId id;
    if (may_look_up_ && !up && !failed(files_.tree().open_child(directory_.fd(), name, child)) &&
        (!files_.tree().ids().are_pinned() || !failed(check_access(child.fd.get(), R_OK))) &&
        !failed(files_.learn(directory_, name, child, id))) {
      child.stat.stx_ino = id.inode;
      entry.inode = id.inode;
      entry.file = Found{id, attributes_of(child.stat)};
    }
    return listing_.add(entry);
  }

 private:
  OpenFiles& files_;
  const File& directory_;
  const Listing& listing_;
  const bool may_look_up_;
};

Errc list_by_position(const Operation& operation, const File& directory, int fd,
                      const Listing& listing) {
  if (listing.cookie > INT64_MAX || ::lseek(fd, static_cast<off_t>(listing.cookie), SEEK_SET) < 0) {
    return Errc::bad_cookie;
  }
  const PageWriter page(operation, directory, listing);
  DirectoryReader reader(fd, listing.size_hint);
  while (const dirent64* found = reader.next()) {
    if (!page.add(found->d_name, found->d_ino, static_cast<uint64_t>(found->d_off))) {
      break;
    }
  }
  return reader.status();
}

Errc list_by_hash(const Operation& operation, const File& directory, int fd,
                  const Listing& listing) {
  if (!SortedListing::is_cookie(listing.cookie)) {
    return Errc::bad_cookie;
  }
  std::shared_ptr<const SortedListing> sorted;
  if (const Errc status =
          SortedListing::of(directory, fd, operation.caller(), listing.cookie, sorted);
      failed(status)) {
    return status;
  }
  const PageWriter page(operation, directory, listing);
  for (const SortedListing::Entry& entry : sorted->after(listing.cookie)) {
    if (!page.add(entry.name.c_str(), entry.inode, entry.cookie)) {
      return Errc::ok;
    }
  }
  directory.node->keep_listing(nullptr);
  return Errc::ok;
}

}  // namespace

Task<Errc> list(const Operation& operation, FileRef& ref, const Listing& listing) {
  File directory;
  const Errc opened = co_await operation.open_directory(ref, directory);
  if (failed(opened)) {
    co_return opened;
  }
  co_return operation.as_caller([&] {
    if (const Errc status = operation.check_guest(directory, R_OK); failed(status)) {
      return status;
    }
    const Fd fd = reopen(directory.fd(), O_RDONLY | O_DIRECTORY);
    if (!fd) {
      return from_errno(errno);
    }
    return operation.files().tree().mount().shifting_positions
               ? list_by_hash(operation, directory, fd.get(), listing)
               : list_by_position(operation, directory, fd.get(), listing);
  });
}

}  // namespace rdmarpc::fs::posix
