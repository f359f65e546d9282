#pragma once

#include <map>
#include <memory>

#include "tests/xprt/fabric/memory/memory_fabric.h"

namespace rdmarpc::sim {

class Domain final : public MemoryDomain, public std::enable_shared_from_this<Domain> {
 public:
  explicit Domain(MemoryFabric& fabric) : fabric_(fabric) {}

  std::unique_ptr<Region> register_memory(std::span<std::byte> memory, Use use) override;
  bool is_shared() const override { return fabric_.device_.rules == MemoryRules::roce; }

  /// Notes that posted work uses `sge`, until release(). Returns what is wrong with it, or null.
  const char* acquire(const fabric::Sge& sge, bool read_sink);
  void release(const fabric::Sge& sge);
  bool allows_windows(uint32_t key) const {
    return regions_.contains(key) && regions_.at(key).use == Use::windows;
  }

 private:
  class MemoryRegion;
  struct Entry {
    std::span<std::byte> memory;
    Use use;
    size_t users = 0;
  };

  void check_isolation(std::span<std::byte> memory, bool remotely_writable) const;
  void deregister(uint32_t key);

  MemoryFabric& fabric_;
  std::map<uint32_t, Entry> regions_;
};

}  // namespace rdmarpc::sim
