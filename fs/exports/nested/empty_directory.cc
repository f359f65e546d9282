#include "fs/exports/nested/empty_directory.h"

namespace rdmarpc::fs {

Found EmptyDirectory::describe(const FileId& id, const Attributes& parent) {
  return {id,
          {.type = FileType::directory,
           .mode = 0555,
           .links = 2,
           .inode = id.inode,
           .atime = parent.mtime,
           .mtime = parent.mtime,
           .ctime = parent.ctime}};
}

Task<Result<Attributes>> EmptyDirectory::get_attributes(Context& /*context*/,
                                                        const FileId& /*file*/) {
  co_return self_.attributes;
}

Task<Result<Found>> EmptyDirectory::lookup(Context& /*context*/, FileRef& directory,
                                           const std::string& name) {
  directory.attributes = self_.attributes;
  if (name != "." && name != "..") {
    co_return Errc::not_found;
  }
  co_return name == "." ? self_ : parent_;
}

Task<Errc> EmptyDirectory::list(Context& /*context*/, FileRef& directory, const Listing& listing) {
  directory.attributes = self_.attributes;
  if ((listing.cookie >= 1 || listing.add({".", self_.attributes.inode, 1})) &&
      listing.cookie < 2) {
    listing.add({"..", parent_.attributes.inode, 2});
  }
  co_return Errc::ok;
}

Task<Result<ReadData>> EmptyDirectory::read(Context& /*context*/, FileRef& file,
                                            uint64_t /*offset*/, uint32_t /*count*/) {
  file.attributes = self_.attributes;
  co_return Errc::is_directory;
}

}  // namespace rdmarpc::fs
