#include "cmd/rdmarpcd/sections/locks.h"

namespace rdmarpc::cmd {

KeyGroup LockSection::key_group() {
  return {"Locks",
          {setting("grace-period", locks.grace_period, Duration{},
                   "How long clients may reclaim after a restart, and the lease")}};
}

}  // namespace rdmarpc::cmd
