#pragma once

#include "cmd/rdmarpcd/config/key.h"
#include "rdmarpc/admin.h"

namespace rdmarpc::cmd {

/// The settings of the service for rdmarpcctl, and of the metrics.
struct AdminSection {
  AdminOptions admin;

  KeyGroup key_group();
};

}  // namespace rdmarpc::cmd
