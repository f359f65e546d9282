#pragma once

#include <string>
#include <vector>

#include "cmd/rdmarpcd/config/origin.h"
#include "rdmarpc/fs/export.h"

namespace rdmarpc::cmd {

/// Reads files in the form of exports(5), where a folder stands for its *.exports, and logs what is
/// doubtful in them. Throws InvalidArgument for a mistake, and Error if one cannot be read.
Entries<fs::ExportOptions> read_exports_files(const std::vector<std::string>& paths);

}  // namespace rdmarpc::cmd
