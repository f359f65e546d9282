#pragma once

#include <string>
#include <vector>

#include "cmd/rdmarpcd/config/config.h"

namespace rdmarpc::cmd {

/// Throws the errors of start-up that can be found without listening or changing anything. If a
/// line of the file is at fault, the error starts with that line's location. For the exports whose
/// paths are in `served`, it skips the checks that access their disks.
void check(const Config& config, const std::vector<std::string>& served = {});

/// Throws InvalidArgument if a gateway with no export has an export default such as --read-only,
/// which does not apply to forwarded calls.
void check_export_defaults(const Config& config);

}  // namespace rdmarpc::cmd
