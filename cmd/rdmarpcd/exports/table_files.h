#pragma once

#include <string>
#include <vector>

#include "cmd/rdmarpcd/config/origin.h"
#include "rdmarpc/fs/export.h"

namespace rdmarpc::cmd {

/// Reads files in the form of exports(5), each once, and logs what is doubtful in them. A folder
/// stands for its *.exports, and the folder FILE.d is read with each file. Throws InvalidArgument
/// for a mistake, and Error if a file cannot be read.
Entries<fs::ExportOptions> read_exports_files(const std::vector<std::string>& paths);

}  // namespace rdmarpc::cmd
