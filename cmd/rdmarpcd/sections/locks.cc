#include "cmd/rdmarpcd/sections/locks.h"

namespace rdmarpc::cmd {

KeyGroup LockSection::key_group() {
  return {"Locks",
          {setting("grace-period", locks.grace_period, Duration{},
                   "Time for reclaims after a restart, and the NFSv4 lease")}};
}

}  // namespace rdmarpc::cmd
