// Stands between the fabric and libibverbs, to see what rxe and siw would forgive and to refuse
// what a NIC would refuse.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "rdmarpc/address.h"

namespace rdmarpc::test {

/// For the thread that opens endpoints and registers memory.
struct Spy {
  /// A larger queue or inline size is refused.
  uint32_t most_send_entries = UINT32_MAX;
  uint32_t most_receive_entries = UINT32_MAX;
  uint32_t most_inline = UINT32_MAX;
  /// So many requests for a queue pair find no memory, whatever their size.
  unsigned starved_requests = 0;
  int most_completions = INT32_MAX;
  /// What a device says in place of the truth, if it is opened from now on.
  std::optional<uint32_t> vendor;
  std::optional<int> max_read_sge;
  std::optional<uint8_t> link_layer;
  std::optional<ibv_port_state> port_state;
  /// What a connection request says in place of its sender's address.
  std::optional<Address> claim;
  /// The kernel shares registered pages with a child, as Linux did before 5.12.
  bool fork_is_unsafe = false;

  struct Queue {
    int size;
    int vector;
  };
  std::vector<Queue> completion_queues;
  std::vector<ibv_qp*> queue_pairs;
  unsigned last_access = 0;
};

extern Spy spy;

}  // namespace rdmarpc::test
