#include "fs/posix/open_files/change_counts.h"

#include <array>
#include <atomic>

#include "fs/posix/system_calls.h"

namespace rdmarpc::fs::posix {
namespace {

constexpr uint64_t count_mask = (uint64_t{1} << 20) - 1;

// A slot's low 20 bits count the changes of all files that map to the slot. Its high bits are a
// hash of the inode number and the ctime of the last change.
std::array<std::atomic<uint64_t>, 262'139> counts_by_inode;

std::atomic<uint64_t>& count_slot(const Attributes& file) {
  return counts_by_inode[file.inode % counts_by_inode.size()];
}

uint64_t change_tag(const Attributes& file) {
  constexpr uint64_t odd_multiplier = 0x9e37'79b9'7f4a'7c15;
  return (file.inode * odd_multiplier + file.ctime.in_nanoseconds()) * odd_multiplier & ~count_mask;
}

}  // namespace

uint64_t change_attribute(const Attributes& file) {
  const uint64_t slot = count_slot(file);
  const uint64_t ctime = file.ctime.in_nanoseconds();
  if ((slot & ~count_mask) == change_tag(file)) {
    return ctime + (slot & count_mask);
  }
  const auto age = static_cast<int64_t>(file_clock() - ctime);
  return age > -coarsest_tick && age < coarsest_tick ? count_change(file) : ctime;
}

uint64_t count_change(const Attributes& file) {
  std::atomic<uint64_t>& slot = count_slot(file);
  uint64_t old = slot;
  uint64_t count = 0;
  do {
    count = (old & count_mask) % count_mask + 1;
  } while (!slot.compare_exchange_weak(old, change_tag(file) | count));
  return file.ctime.in_nanoseconds() + count;
}

}  // namespace rdmarpc::fs::posix
