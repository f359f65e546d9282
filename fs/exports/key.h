// The secret behind file handles, and its place in the state directory.
// docs/internals/file-handles.md has the format.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "fs/posix/system_calls.h"

namespace rdmarpc::fs {

struct Key {
  std::array<unsigned char, 32> secret{};
  /// The file that holds it, which no client may look up.
  posix::FileStat file{};
};

/// Reads the key, after making it and the directory if need be. Throws Error.
Key load_key(const std::string& state_directory);

/// Throws what load_key() would, and makes nothing.
void check_key(const std::string& state_directory);

}  // namespace rdmarpc::fs
