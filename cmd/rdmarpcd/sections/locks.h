#pragma once

#include "cmd/rdmarpcd/config/key.h"
#include "rdmarpc/lock_manager.h"

namespace rdmarpc::cmd {

struct LockSection {
  /// The lock manager uses the NFS server's state directory.
  nfs::LockOptions locks;

  KeyGroup key_group();
};

}  // namespace rdmarpc::cmd
