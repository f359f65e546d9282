#pragma once

#include <string>

#include "cmd/rdmarpcd/values.h"

namespace rdmarpc::cmd {

/// Reads rdmarpcd.toml(5). Throws InvalidArgument, which starts with "FILE:LINE: ", for the first
/// mistake in it, and Error if it cannot be read.
Values read_config_file(const std::string& path);

}  // namespace rdmarpc::cmd
