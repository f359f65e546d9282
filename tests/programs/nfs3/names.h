#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace rdmarpc::nfs3::test {

/// Makes a directory of the names 0 to count - 1, with `links` of them for each file.
inline void make_names(const std::filesystem::path& directory, size_t count, size_t links) {
  std::filesystem::create_directory(directory);
  for (size_t i = 0; i < count; ++i) {
    const std::filesystem::path name = directory / std::to_string(i);
    if (i % links == 0) {
      std::ofstream(name).close();
    } else {
      std::filesystem::create_hard_link(directory / std::to_string(i - i % links), name);
    }
  }
}

}  // namespace rdmarpc::nfs3::test
