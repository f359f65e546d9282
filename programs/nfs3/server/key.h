// The secret behind file handles, and its place in the state directory. docs/nfs.md has the format.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "programs/nfs3/server/local.h"

namespace rdmarpc::nfs3 {

struct Key {
  std::array<unsigned char, 32> secret{};
  /// The file that holds it, which no client may look up.
  FileStat file{};
};

/// Reads the key, after making it and the directory if need be. Throws Error.
Key load_key(const std::string& state_directory);

/// Throws what load_key() would, and makes nothing.
void check_key(const std::string& state_directory);

}  // namespace rdmarpc::nfs3
