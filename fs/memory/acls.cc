// The operations of a RAM disk on a file's ACLs.
#include <sys/stat.h>

#include <mutex>

#include "fs/memory/inode_access.h"
#include "fs/memory/memory_backend.h"
#include "fs/memory/rules.h"

namespace rdmarpc::fs::memory {
namespace {

Acls acls_of(const Inode& file) {
  return file.acls ? *file.acls : Acls{Acl::from_mode(file.attributes.mode)};
}

Acls changed_acls(const Inode& file, const NewAcls& wanted) {
  using enum SetAcl::How;
  Acls acls = acls_of(file);
  if (wanted.access.how != keep) {
    acls.access =
        wanted.access.how == given ? wanted.access.acl : Acl::from_mode(acls.access.mode());
  }
  if (wanted.defaults.how == given) {
    acls.defaults = wanted.defaults.acl;
  } else if (wanted.defaults.how == remove) {
    acls.defaults.reset();
  }
  return acls;
}

}  // namespace

Task<Result<Acls>> MemoryBackend::get_acls(Context& /*context*/, FileRef& file) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::look);
  if (!used) {
    co_return Errc::stale;
  }
  co_return acls_of(*used);
}

Task<Errc> MemoryBackend::set_acls(Context& context, FileRef& file, const NewAcls& wanted) {
  const std::lock_guard lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::change);
  if (!used || used->attributes.type == FileType::symlink) {
    co_return used ? Errc::not_supported : Errc::stale;
  }
  if (wanted.defaults.how == SetAcl::How::given && !used->is_directory()) {
    co_return Errc::access_denied;
  }
  if (!context.caller().owns(used->attributes.uid)) {
    co_return Errc::not_permitted;
  }
  Acls acls = changed_acls(*used, wanted);
  const uint64_t held = used->acls ? InodeTable::acl_cost(*used->acls) : 0;
  if (InodeTable::acl_cost(acls) > held + inodes_.free_bytes()) {
    co_return Errc::no_space;
  }
  inodes_.set_acls(*used, std::move(acls));
  if (wanted.access.how == SetAcl::How::given &&
      !may_set_group_id(context.caller(), used->attributes)) {
    used->attributes.mode &= ~uint32_t{S_ISGID};
  }
  co_return Errc::ok;
}

}  // namespace rdmarpc::fs::memory
