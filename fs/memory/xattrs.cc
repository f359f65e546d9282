// The operations of a RAM disk on extended attributes.
#include <sys/stat.h>

#include <mutex>

#include "fs/memory/inode_access.h"
#include "fs/memory/memory_backend.h"

namespace rdmarpc::fs::memory {
namespace {

// A listing of this many still fits the 64 KiB that Linux allows.
constexpr size_t max_xattrs_of_a_file = 256;

Errc check_xattr_reader(const Credentials& caller, const InodeAccess& file) {
  if (!file) {
    return Errc::stale;
  }
  return file->permits(caller, Permission::read) ? Errc::ok : Errc::access_denied;
}

// Only regular files and directories take extended attributes, and only root or the owner may set
// those of a sticky directory.
Errc check_xattr_writer(const Credentials& caller, const Inode& file) {
  const bool is_sticky = file.is_directory() && (file.attributes.mode & S_ISVTX) != 0;
  if ((file.attributes.type != FileType::regular && !file.is_directory()) ||
      (is_sticky && !caller.owns(file.attributes.uid))) {
    return Errc::not_permitted;
  }
  return file.permits(caller, Permission::write) ? Errc::ok : Errc::access_denied;
}

}  // namespace

Task<Result<std::string>> MemoryBackend::get_xattr(Context& context, FileRef& file,
                                                   const std::string& name) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::look);
  if (const Errc status = check_xattr_reader(context.caller(), used); failed(status)) {
    co_return status;
  }
  const auto found = used->xattrs.find(name);
  if (found == used->xattrs.end()) {
    co_return Errc::no_xattr;
  }
  co_return found->second;
}

Task<Result<std::vector<std::string>>> MemoryBackend::list_xattrs(Context& context, FileRef& file) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::look);
  if (const Errc status = check_xattr_reader(context.caller(), used); failed(status)) {
    co_return status;
  }
  std::vector<std::string> names;
  names.reserve(used->xattrs.size());
  for (const auto& [name, value] : used->xattrs) {
    names.push_back(name);
  }
  co_return names;
}

Task<Errc> MemoryBackend::set_xattr(Context& context, FileRef& file, const NewXattr& wanted) {
  const std::lock_guard lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::change);
  if (const Errc status = used ? check_xattr_writer(context.caller(), *used) : Errc::stale;
      failed(status)) {
    co_return status;
  }
  const bool exists = used->xattrs.contains(wanted.name);
  if (exists ? wanted.must_be_new : wanted.must_exist || !wanted.value) {
    co_return exists ? Errc::exists : Errc::no_xattr;
  }
  const bool has_room = exists || used->xattrs.size() < max_xattrs_of_a_file;
  co_return has_room&& inodes_.set_xattr(*used, wanted) ? Errc::ok : Errc::no_space;
}

}  // namespace rdmarpc::fs::memory
