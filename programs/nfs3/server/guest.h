// A process that cannot take on a caller's ids has to judge that caller's permissions by itself.
#pragma once

#include "programs/nfs3/server/identity.h"
#include "programs/nfs3/server/local.h"

namespace rdmarpc::nfs3 {

/// Whether the file's mode and POSIX ACL give `guest` all of `mode`, which is as for access(2).
NfsStat check_guest_access(const Identity& guest, int fd, const FileStat& stat, int mode);

}  // namespace rdmarpc::nfs3
