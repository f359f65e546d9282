#include "base/machine.h"

#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>

namespace rdmarpc {
namespace {

/// Returns the folders of the process's version 2 control group, and of those above it.
std::vector<std::string> control_groups(const std::string& root) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) {
      std::string path = line.substr(3) + "/";
      while (!path.empty()) {
        path.resize(path.rfind('/'));
        folders.push_back(fmt::format("{}/sys/fs/cgroup{}", root, path));
      }
    }
  }
  return folders;
}

}  // namespace

Machine Machine::read(const std::string& root) {
  const cpu_set_t allowed = process_cpus();
  Machine machine{.cpus = static_cast<unsigned>(std::max(CPU_COUNT(&allowed), 1))};
  std::string label;
  std::ifstream(root + "/proc/meminfo") >> label >> machine.memory;
  machine.memory <<= 10;
  // A limit that is not set reads "max", which is no number.
  for (const std::string& group : control_groups(root)) {
    if (size_t bytes = 0; std::ifstream(group + "/memory.max") >> bytes) {
      machine.memory = std::min(machine.memory, bytes);
    }
    size_t period = 0;
    if (size_t quota = 0; std::ifstream(group + "/cpu.max") >> quota >> period && period != 0) {
      machine.cpus =
          static_cast<unsigned>(std::clamp<size_t>((quota + period - 1) / period, 1, machine.cpus));
    }
  }
  return machine;
}

cpu_set_t process_cpus() {
  cpu_set_t set{};
  sched_getaffinity(getpid(), sizeof set, &set);
  return set;
}

cpu_set_t allowed_cpus() {
  cpu_set_t set{};
  sched_getaffinity(0, sizeof set, &set);
  return set;
}

cpu_set_t cpus_of_nodes(std::span<const unsigned> nodes, const cpu_set_t& allowed,
                        const std::string& root) {
  cpu_set_t set{};
  for (const unsigned node : nodes) {
    // The list is like 0-3,8.
    std::ifstream list(fmt::format("{}/sys/devices/system/node/node{}/cpulist", root, node));
    for (unsigned first = 0; list >> first; list.ignore()) {
      unsigned last = first;
      if (list.peek() == '-') {
        list.ignore() >> last;
      }
      for (unsigned cpu = first; cpu <= last && cpu < CPU_SETSIZE; ++cpu) {
        CPU_SET(cpu, &set);
      }
    }
  }
  CPU_AND(&set, &set, &allowed);
  return set;
}

std::optional<unsigned> node_of_device(const std::string& folder) {
  int node = -1;
  const bool is_known = std::ifstream(folder + "/device/numa_node") >> node && node >= 0;
  return is_known ? std::optional<unsigned>(node) : std::nullopt;
}

// If a seccomp filter forbids these system calls, the only cost is that the pages may lie on
// another node than the device.
void prefer_node(std::span<std::byte> pages, unsigned node) {
  constexpr size_t word_bits = sizeof(unsigned long) * CHAR_BIT;
  constexpr size_t max_nodes = 1024;
  int policy = MPOL_DEFAULT;
  if (node < max_nodes && syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0) == 0 &&
      policy == MPOL_DEFAULT) {
    std::array<unsigned long, max_nodes / word_bits> mask{};
    mask[node / word_bits] = 1UL << node % word_bits;
    syscall(SYS_mbind, pages.data(), pages.size(), MPOL_PREFERRED, mask.data(), max_nodes + 1, 0);
  }
}

}  // namespace rdmarpc
