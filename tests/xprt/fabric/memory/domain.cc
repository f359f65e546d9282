#include "tests/xprt/fabric/memory/domain.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "rdmarpc/error.h"

namespace rdmarpc::sim {

class Domain::MemoryRegion final : public Region {
 public:
  MemoryRegion(std::shared_ptr<Domain> domain, uint32_t key)
      : domain_(std::move(domain)), key_(key) {}
  ~MemoryRegion() override { domain_->deregister(key_); }
  uint32_t key() const override { return key_; }

 private:
  std::shared_ptr<Domain> domain_;
  uint32_t key_;
};

std::unique_ptr<Region> Domain::register_memory(std::span<std::byte> memory, Use use) {
  fabric_.check_may_block("registering memory");
  FabricCounters& counters = fabric_.counters_;
  if (fabric_.strikes(fabric_.device_.faults.registration) ||
      counters.registered_bytes + memory.size() > fabric_.device_.lockable) {
    throw Error("cannot register memory: injected fault");
  }
  if (memory.empty()) {
    fabric_.scheduler().violation("an empty region was registered");
  }
  const bool writable = use == Use::bulk && fabric_.device_.rules == MemoryRules::iwarp_device;
  check_isolation(memory, writable);
  fabric_.registrations_.insert({memory.data(), {memory.size(), this, writable}});
  if (fabric_.on_registration) {
    fabric_.on_registration(memory);
  }
  ++counters.registrations;
  ++counters.regions;
  counters.registered_bytes += memory.size();
  const uint32_t key = fabric_.network_.next_key++;
  regions_.insert({key, {memory, use}});
  return std::make_unique<MemoryRegion>(shared_from_this(), key);
}

void Domain::check_isolation(std::span<std::byte> memory, bool remotely_writable) const {
  if (fabric_.device_.rules != MemoryRules::iwarp_device) {
    return;
  }
  for (const auto& [start, other] : fabric_.registrations_) {
    const bool overlaps =
        start < memory.data() + memory.size() && memory.data() < start + other.size;
    if (overlaps && other.domain != this && (remotely_writable || other.remotely_writable)) {
      fabric_.scheduler().violation("memory that one peer can write serves two connections");
    }
  }
}

void Domain::deregister(uint32_t key) {
  fabric_.check_may_block("deregistering memory");
  const Entry entry = regions_.extract(key).mapped();
  if (entry.users != 0) {
    fabric_.scheduler().violation(
        "a region was deregistered while work was posted or a window open on it");
  }
  std::byte* const start = entry.memory.data();
  if (msync(start - reinterpret_cast<uintptr_t>(start) % getpagesize(), 1, MS_ASYNC) != 0) {
    fabric_.scheduler().violation("memory was unmapped while it was registered");
  }
  const auto [first, last] = fabric_.registrations_.equal_range(entry.memory.data());
  fabric_.registrations_.erase(
      std::find_if(first, last, [this](const auto& each) { return each.second.domain == this; }));
  --fabric_.counters_.regions;
  fabric_.counters_.registered_bytes -= entry.memory.size();
}

const char* Domain::acquire(const fabric::Sge& sge, bool read_sink) {
  const auto found = regions_.find(sge.key);
  if (found == regions_.end()) {
    return "a buffer's key is of no region in the endpoint's domain";
  }
  Entry& entry = found->second;
  ++entry.users;
  if (sge.data < entry.memory.data() ||
      sge.data + sge.size > entry.memory.data() + entry.memory.size()) {
    return "a buffer lies outside its region";
  }
  if (read_sink && entry.use != Use::bulk && fabric_.device_.rules == MemoryRules::iwarp_device) {
    return "the sink of a Read is not registered for bulk use";
  }
  return nullptr;
}

void Domain::release(const fabric::Sge& sge) {
  if (const auto found = regions_.find(sge.key); found != regions_.end()) {
    --found->second.users;
  }
}

}  // namespace rdmarpc::sim
