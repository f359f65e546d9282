// A process that cannot take on a caller's ids has to judge that caller's permissions by itself.
#pragma once

#include "fs/posix/system_calls.h"
#include "fs/posix/users/identity.h"
#include "rdmarpc/fs/acl.h"

namespace rdmarpc::fs::posix {

/// Whether the file's mode and access ACL give all of `mode`, which is as for access(2). A minimal
/// `acl` is not looked at.
bool acl_permits(const Credentials& identity, const FileStat& stat, const Acl& acl, int mode);
/// As acl_permits(), with the ACL that the file has now.
Errc check_guest_access(const Credentials& guest, int fd, const FileStat& stat, int mode);

}  // namespace rdmarpc::fs::posix
