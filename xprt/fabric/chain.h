#pragma once

#include <vector>

#include "base/list.h"
#include "xprt/fabric/fabric.h"

namespace rdmarpc::xprt::fabric {

/// A Chain holds work requests that belong together: the Reads of a call, or the Writes and Send of
/// a reply. It is meant to be reused, since its lists keep their memory.
struct Chain : ListHook<> {
  struct Step {
    Opcode opcode;
    uint32_t rkey;
    uint64_t offset;
    uint32_t first_sge;
    uint32_t sge_count;
  };

  std::vector<Step> steps;
  std::vector<Sge> sges;
  /// Something waits for the chain to finish, so the chain is signalled.
  bool must_signal = false;

  // Only the send queue uses the fields from here on. `total_slots_at_end` is the number of slots
  // that the queue had handed out, to all chains and modulo 65536, when this chain's last step got
  // its slot.
  size_t next_step = 0;
  bool inlined = false;
  uint16_t total_slots_at_end = 0;

  void clear() {
    steps.clear();
    sges.clear();
    must_signal = false;
  }

  void add_step(Opcode opcode, uint32_t rkey = 0, uint64_t offset = 0) {
    steps.push_back({opcode, rkey, offset, static_cast<uint32_t>(sges.size()), 0});
  }

  /// Adds the element to the last step.
  void add_sge(const Sge& sge) {
    sges.push_back(sge);
    ++steps.back().sge_count;
  }
};

}  // namespace rdmarpc::xprt::fabric
