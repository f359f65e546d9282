#pragma once

#include "cmd/rdmarpcd/config/key.h"
#include "rdmarpc/lock_manager.h"

namespace rdmarpc::cmd {

struct LockSection {
  /// Its state directory is that of the NFS server.
  nfs::LockOptions locks;

  KeyGroup key_group();
};

}  // namespace rdmarpc::cmd
