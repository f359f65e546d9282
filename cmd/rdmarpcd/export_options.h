// An export's options as text, in the manner of exports(5): "ro,all_squash,allow=192.0.2.0/24".
#pragma once

#include <string>
#include <string_view>

#include "rdmarpc/nfs.h"

namespace rdmarpc::cmd {

/// Changes what `text` names and leaves the rest. Throws InvalidArgument, also if it contradicts
/// itself.
void apply_export_options(std::string_view text, fs::ExportOptions& options);

std::string print_export_options(const fs::ExportOptions& options);

}  // namespace rdmarpc::cmd
