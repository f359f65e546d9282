// Works out from the exports' options whether a mount of NFS version 4 will be let in, and by which
// path. The answers follow programs/nfs4/server/navigation.cc and fs/exports/caller.cc.
#pragma once

#include <string>
#include <vector>

#include "rdmarpc/fs/export.h"
#include "rdmarpc/transport_traits.h"

namespace rdmarpc::cmd {

struct Version4Path {
  /// This is empty if there is an obstacle.
  std::string path{};
  /// Why some of the export's clients cannot mount it, with the fix.
  std::string obstacle{};
};

/// The answer holds for every client of `wanted` that can reach `server`, which is the address of
/// a listener with these traits. `exports` includes `wanted`.
Version4Path version4_path(const fs::ExportOptions& wanted,
                           const std::vector<fs::ExportOptions>& exports,
                           const TransportTraits& traits, const Address& server);

}  // namespace rdmarpc::cmd
