#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace rdmarpc {

/// Memory registered with a device, until this is destroyed. It keeps its domain alive.
class Region {
 public:
  virtual ~Region() = default;
  /// Names the region in local work requests.
  virtual uint32_t key() const = 0;
};

/// A protection domain. Registering and deregistering block, and may be done on any thread.
class MemoryDomain {
 public:
  enum class Use {
    messages,  ///< Sends, Receives and the sources of Writes. No peer can reach it.
    bulk,      ///< Also the sinks of Reads, which on iWARP devices the peer can write.
    windows,   ///< A peer can reach it only through a memory window.
  };

  virtual ~MemoryDomain() = default;
  /// Throws Error.
  virtual std::unique_ptr<Region> register_memory(std::span<std::byte> memory, Use use) = 0;
  /// Whether a server's connections share this domain, which no peer can then reach.
  virtual bool is_shared() const = 0;
  /// Returns the NUMA node that its memory should lie on, if any.
  virtual std::optional<unsigned> numa_node() const { return std::nullopt; }
  /// Tells whether the device still uses this process's registered pages after fork(). Otherwise
  /// copy-on-write could give the process new pages while the device keeps the old ones.
  virtual bool survives_fork() const { return true; }
};

}  // namespace rdmarpc
