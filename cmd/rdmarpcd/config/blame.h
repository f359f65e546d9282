#pragma once

#include <functional>
#include <string_view>

#include "cmd/rdmarpcd/config/config.h"

namespace rdmarpc::cmd {

using ConfigCheck = std::function<void(const Config&)>;

/// Runs `test`. If that throws Error because of a line of the file, this throws it again with
/// "FILE:LINE: KEY: " in front. Only the lines of the key `suspect` count, unless that is empty.
void check_and_blame(const ConfigCheck& test, const Config& config, std::string_view suspect = {});

}  // namespace rdmarpc::cmd
