#pragma once

#include "cmd/rdmarpcd/config/key.h"
#include "rdmarpc/nfs4.h"

namespace rdmarpc::cmd {

struct Version4Section {
  /// Config::version4_options() fills in `state_directory` and `grace_period`.
  nfs::Version4Options version4;

  KeyGroup key_group();
};

}  // namespace rdmarpc::cmd
