// NFS has no open, so an owner must be able to open a file whatever its mode, or a client could not
// write to a file that it has created read-only. This is how a process without privilege does that.
#pragma once

#include "fs/posix/system_calls.h"

namespace rdmarpc::fs::posix {

/// As reopen() with O_RDONLY or O_WRONLY, for a regular file of this user's whose mode denies that.
/// Errc::access_denied for another user's file.
Errc reopen_as_owner(int fd, int flags, Fd& file);
/// As reopen_as_owner(), but it fails where it would have to change the file's mode for a moment.
Errc reopen_in_user_namespace(int fd, int flags, Fd& file);

}  // namespace rdmarpc::fs::posix
