// This machine's user database, through a cache.
#pragma once

#include <sys/types.h>

#include <optional>

#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs {

struct User {
  gid_t gid = 0;
  /// They include `gid`.
  std::vector<uint32_t> groups;
};

/// Leaves `user` empty if the database has no such uid, and gives Errc::try_later if it does not
/// answer. An answer is kept for up to a minute. Without `may_block`, only a kept one is given.
Errc find_user(uid_t uid, bool may_block, std::optional<User>& user);

}  // namespace rdmarpc::fs
