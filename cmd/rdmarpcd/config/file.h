#pragma once

#include <string>

#include "cmd/rdmarpcd/config/config.h"

namespace rdmarpc::cmd {

/// Reads rdmarpcd.toml(5). Lists that it does not name stay empty. Throws InvalidArgument, which
/// starts with "FILE:LINE: ", for the first mistake in it, and Error if it cannot be read.
Config read_config_file(const std::string& path);

}  // namespace rdmarpc::cmd
