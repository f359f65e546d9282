#pragma once

#include <string>
#include <vector>

#include "cmd/rdmarpcd/config/config.h"

namespace rdmarpc::cmd {

/// Throws what starting would, as far as that shows without listening or changing anything. If a
/// line of the file is at fault, the error starts with it. The disks of the exports whose paths are
/// in `served` are left alone.
void check(const Config& config, const std::vector<std::string>& served = {});

/// Throws InvalidArgument if a setting for exports would be taken to protect forwarded calls.
void check_export_defaults(const Config& config);

}  // namespace rdmarpc::cmd
