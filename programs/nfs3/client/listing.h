#pragma once

#include <optional>
#include <string>
#include <vector>

#include "programs/nfs3/client/remote.h"

namespace rdmarpc::nfs3 {

struct Listed {
  /// One name within the directory, whatever the server has sent.
  std::string name;
  /// A file that cannot be looked up is listed without this.
  std::optional<RemoteFile> file{};
};

/// The entries without "." and "..", each once, sorted by name.
std::vector<Listed> read_directory(Remote& remote, const Handle& directory);

}  // namespace rdmarpc::nfs3
