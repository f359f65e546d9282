#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <string>

namespace rdmarpc {

// docs/protocol.md says what each one counts.
#define RDMARPC_COUNTERS(X) \
  X(calls)                  \
  X(replies)                \
  X(rpc_errors)             \
  X(rdma_errors)            \
  X(probes)                 \
  X(dropped_messages)       \
  X(calls_sent)             \
  X(replies_received)       \
  X(reply_cache_hits)       \
  X(inline_bytes)           \
  X(read_chunks)            \
  X(read_chunk_bytes)       \
  X(write_chunks)           \
  X(write_chunk_bytes)      \
  X(reply_chunks)           \
  X(reply_chunk_bytes)      \
  X(long_calls)             \
  X(remote_invalidations)   \
  X(completions)            \
  X(polls)                  \
  X(doorbells)              \
  X(send_queue_waits)       \
  X(pool_waits)             \
  X(connections_opened)     \
  X(connections_closed)     \
  X(connection_faults)      \
  X(timeouts)               \
  X(rejected_not_allowed)   \
  X(rejected_too_many)      \
  X(rejected_backlog)       \
  X(rejected_handshake)     \
  X(rejected_no_resources)

enum class Counter : size_t {
#define RDMARPC_ENUMERATOR(name) name,
  RDMARPC_COUNTERS(RDMARPC_ENUMERATOR)
#undef RDMARPC_ENUMERATOR
};

inline constexpr std::array counter_names{
#define RDMARPC_NAME(name) #name,
    RDMARPC_COUNTERS(RDMARPC_NAME)
#undef RDMARPC_NAME
};

/// Any thread may read counters. Only one loop writes them, so counting takes no locked
/// instruction.
class Counters {
 public:
  void add(Counter counter, uint64_t amount = 1) {
    std::atomic<uint64_t>& value = values_[static_cast<size_t>(counter)];
    value.store(value.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  uint64_t operator[](Counter counter) const {
    return values_[static_cast<size_t>(counter)].load(std::memory_order_relaxed);
  }

  void add_to(std::map<std::string, uint64_t>& totals) const {
    for (size_t i = 0; i < values_.size(); ++i) {
      totals[counter_names[i]] += values_[i].load(std::memory_order_relaxed);
    }
  }

 private:
  std::array<std::atomic<uint64_t>, counter_names.size()> values_{};
};

/// A connection counts for itself and for its shard at once. Only the loop uses these counters.
class ConnectionCounters {
 public:
  explicit ConnectionCounters(Counters& shard) : shard_(shard) {}

  void add(Counter counter, uint64_t amount = 1) {
    shard_.add(counter, amount);
    values_[static_cast<size_t>(counter)] += amount;
  }

  uint64_t operator[](Counter counter) const { return values_[static_cast<size_t>(counter)]; }

 private:
  Counters& shard_;
  std::array<uint64_t, counter_names.size()> values_{};
};

}  // namespace rdmarpc
