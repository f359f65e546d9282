// Finds and opens the nested file systems of exports. Nothing here knows of a caller.
#pragma once

#include <vector>

#include "fs/exports/exports.h"

namespace rdmarpc::fs {

/// The mounts below an export that `crossmnt` would lead to. It waits for no disk.
Result<std::vector<NestedPlace>> mounts_of(const std::vector<std::shared_ptr<Export>>& exports);

/// The place of a subvolume within `mount`, which is null for the export's own mount.
NestedPlace place_of_subvolume(const Export& exported, const NestedVolume* mount, uint64_t number,
                               std::string path);

/// The exports whose directory is at this path, or was when they were opened. It waits for no disk.
std::vector<std::shared_ptr<Export>> exports_at(const ExportTable& exports, std::string_view path);

/// Gives the open volume, or opens it, which waits for its disk. Errc::stale means that `exported`
/// does not serve it: it has gone, another export has it, or it cannot be served at all.
Result<std::shared_ptr<NestedVolume>> open_nested(const ExportTable& exports, Export& exported,
                                                  const NestedPlace& place);

}  // namespace rdmarpc::fs
