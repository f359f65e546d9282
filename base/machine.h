// What the machine gives this process: its CPUs, its memory and their NUMA nodes.
#pragma once

#include <sched.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rdmarpc {

struct Machine {
  /// Reads /proc and /sys below `root`. The limits of the process's control groups count.
  static Machine read(const std::string& root = "");

  unsigned cpus = 1;
  size_t memory = 0;
};

/// Returns the CPUs that the calling thread may run on.
cpu_set_t allowed_cpus();
/// Returns the CPUs that the main thread may run on.
cpu_set_t process_cpus();
/// Returns the CPUs in `allowed` that lie on the nodes.
cpu_set_t cpus_of_nodes(std::span<const unsigned> nodes, const cpu_set_t& allowed,
                        const std::string& root = "");
/// Returns the node of the device that has this folder in /sys, if the system knows one.
std::optional<unsigned> node_of_device(const std::string& folder);
/// Asks the kernel to allocate untouched pages on `node` while the node has room. A memory policy
/// that the process was started with takes precedence.
void prefer_node(std::span<std::byte> pages, unsigned node);

}  // namespace rdmarpc
