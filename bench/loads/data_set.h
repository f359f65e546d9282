// The files of the many-file rows. Every 64-bit word in them holds its offset, which for the small
// files counts on from one to the next.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rdmarpc::bench {

inline constexpr uint32_t small_size = 4096;
inline constexpr uint64_t files_in_a_folder = 1000;
/// Each user has this many small files to write to, in a folder of its own.
inline constexpr uint64_t files_of_a_user = 500;
inline constexpr uint32_t most_users = 4;
/// The first user also owns the files that all read.
inline constexpr uint32_t first_uid = 4001;

inline std::string read_folder(uint64_t file) {
  return "read-" + std::to_string(file / files_in_a_folder);
}
inline std::string write_folder(uint32_t user) { return "write-" + std::to_string(user); }
inline std::string file_name(uint64_t file) { return "sample-" + std::to_string(file); }
inline constexpr const char* large_name = "large";

inline void fill_with_offsets(std::vector<uint64_t>& words, uint64_t offset) {
  for (uint64_t& word : words) {
    word = offset;
    offset += sizeof word;
  }
}

}  // namespace rdmarpc::bench
