#include "fs/state/local_waiters.h"

#include <cstdlib>
#include <string>

namespace rdmarpc::fs {

// A waiter's line is like "1: -> POSIX  ADVISORY  WRITE 812 fd:01:5243 0 EOF".
std::set<uint64_t> inodes_with_waiters(std::istream& table) {
  std::set<uint64_t> inodes;
  for (std::string line; std::getline(table, line);) {
    if (line.find("->") != std::string::npos) {
      inodes.insert(std::strtoull(line.c_str() + line.rfind(':') + 1, nullptr, 10));
    }
  }
  return inodes;
}

}  // namespace rdmarpc::fs
