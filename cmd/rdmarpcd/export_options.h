// An export's options as text, in the manner of exports(5): "ro,all_squash,allow=192.0.2.0/24".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rdmarpc/nfs.h"

namespace rdmarpc::cmd {

/// Changes what `text` names and leaves the rest. Throws InvalidArgument, also if `text`
/// contradicts itself.
void apply_export_options(std::string_view text, fs::ExportOptions& options);

std::string print_export_options(const fs::ExportOptions& options);
/// Returns a line for the export, and one for each of its rules in the order in which they are
/// tried.
std::string print_export_rules(const fs::ExportOptions& options);

/// Returns `text` with the mountpoint, fsid, force_index, backend and size options of `earlier`
/// appended, except for those that `text` already names.
std::string keep_storage_options(std::string_view text, const fs::ExportOptions& earlier);

std::vector<Network> every_network();
/// Where the export's clients may be. A rule that is not an address or a network may match any
/// host.
std::vector<Network> networks_of(const fs::ExportOptions& options);

}  // namespace rdmarpc::cmd
