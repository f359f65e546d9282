// ACLs as the extended attributes through which Linux shows them.
#pragma once

#include <optional>

#include "rdmarpc/fs/acl.h"

namespace rdmarpc::fs::posix {

enum class AclKind { access, defaults };

/// It leaves `acl` empty if the file has none, or its file system cannot have any. An id that this
/// user namespace lacks is all ones.
Errc read_acl(int fd, AclKind kind, std::optional<Acl>& acl);
/// Null removes the ACL.
Errc write_acl(int fd, AclKind kind, const Acl* acl);

}  // namespace rdmarpc::fs::posix
