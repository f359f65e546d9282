// This machine's user database, through a cache.
#pragma once

#include <optional>

#include "programs/nfs3/server/identity.h"

namespace rdmarpc::nfs3 {

struct User {
  gid_t gid = 0;
  /// They include `gid`.
  Identity::Groups groups;
};

/// Leaves `user` empty if the database has no such uid, and gives JUKEBOX if it does not answer.
/// It may block. An answer is kept for up to a minute.
NfsStat find_user(uid_t uid, std::optional<User>& user);

}  // namespace rdmarpc::nfs3
