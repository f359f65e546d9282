// The operations on a file's ACLs. The kernel enforces them, and passes them on to new files.
#include "fs/posix/acl_attribute.h"
#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {
namespace {

Errc apply_acl(const File& file, AclKind kind, const SetAcl& wanted) {
  if (wanted.how == SetAcl::How::keep) {
    return Errc::ok;
  }
  return write_acl(file.fd(), kind, wanted.how == SetAcl::How::given ? &wanted.acl : nullptr);
}

// The default ACL goes first, since it can be put back exactly if the access ACL is refused.
Errc apply_acls(const File& file, const NewAcls& wanted) {
  if (!file.node->is_directory() || wanted.defaults.how == SetAcl::How::keep) {
    return wanted.defaults.how == SetAcl::How::given
               ? Errc::access_denied
               : apply_acl(file, AclKind::access, wanted.access);
  }
  std::optional<Acl> earlier;
  Errc status = read_acl(file.fd(), AclKind::defaults, earlier);
  status = failed(status) ? status : apply_acl(file, AclKind::defaults, wanted.defaults);
  if (failed(status)) {
    return status;
  }
  status = apply_acl(file, AclKind::access, wanted.access);
  if (failed(status)) {
    write_acl(file.fd(), AclKind::defaults, earlier ? &*earlier : nullptr);
  }
  return status;
}

}  // namespace

Task<Result<Acls>> get_acls(const Operation& operation, FileRef& ref) {
  File file;
  Errc status = co_await operation.open(ref, file);
  std::optional<Acl> access;
  std::optional<Acl> defaults;
  if (!failed(status) && !S_ISLNK(file.stat.stx_mode)) {
    status = read_acl(file.fd(), AclKind::access, access);
  }
  if (!failed(status) && file.node->is_directory()) {
    status = read_acl(file.fd(), AclKind::defaults, defaults);
  }
  if (failed(status)) {
    co_return status;
  }
  // A client sets the default ACL on each file that it makes. It could not if the ACL names an id
  // that our user namespace lacks, so it is told that ACLs are not supported.
  if (defaults && !defaults->is_valid()) {
    co_return Errc::not_supported;
  }
  co_return Acls{access.value_or(Acl::from_mode(file.stat.stx_mode)), std::move(defaults)};
}

Task<Errc> set_acls(const Operation& operation, FileRef& ref, const NewAcls& wanted) {
  File file;
  Errc status = co_await operation.open(ref, file, Use::change);
  if (failed(status)) {
    co_return status;
  }
  if (S_ISLNK(file.stat.stx_mode)) {
    co_return Errc::not_supported;
  }
  {
    AsyncMutex::Lock lock = co_await operation.lock(file, IfAbandoned::cancel);
    const Change change(std::move(lock), file, ref);
    status = operation.as_caller([&] { return apply_acls(file, wanted); });
  }
  if (!failed(status)) {
    status = co_await operation.flush(file);
  }
  co_return status;
}

}  // namespace rdmarpc::fs::posix
