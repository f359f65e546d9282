#pragma once

#include <cstdint>
#include <istream>
#include <set>

namespace rdmarpc::fs {

/// The inode numbers, in any file system, of the files that a process of this machine waits to
/// lock. `table` has the text of /proc/locks.
std::set<uint64_t> inodes_with_waiters(std::istream& table);

}  // namespace rdmarpc::fs
