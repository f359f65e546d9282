// A process that cannot take on a caller's ids has to judge that caller's permissions by itself.
#pragma once

#include "fs/posix/system_calls.h"
#include "fs/posix/users/identity.h"

namespace rdmarpc::fs::posix {

/// Whether the file's mode and POSIX ACL give `guest` all of `mode`, which is as for access(2).
Errc check_guest_access(const Credentials& guest, int fd, const FileStat& stat, int mode);

}  // namespace rdmarpc::fs::posix
