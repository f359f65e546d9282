// NFS has no open, so an owner must get at a file whatever its mode, or one that was created
// read-only could not be filled. This is how a process without privilege does that.
#pragma once

#include "programs/nfs3/server/local.h"

namespace rdmarpc::nfs3 {

/// As reopen() with O_RDONLY or O_WRONLY, for a regular file of this user's whose mode denies that.
/// ACCES for another user's file.
NfsStat reopen_as_owner(int fd, int flags, Fd& file);
/// As that, but it fails where it would have to change the file's mode for a moment.
NfsStat reopen_in_user_namespace(int fd, int flags, Fd& file);

}  // namespace rdmarpc::nfs3
