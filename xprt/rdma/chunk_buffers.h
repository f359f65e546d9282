// ChunkBuffers are a client connection's registered memory for chunks, on a device with windows.
// They serve one call after another, so calls register nothing in the steady state.
//
// A buffer is spare, or a call has it, or it is lent to the Result that views a reply in it. The
// memory of a lent buffer may outlive the registration and the connection. Buffers are made and
// destroyed off the loop, and go when they have not been needed for a while.
#pragma once

#include <list>
#include <optional>

#include "rdmarpc/error.h"
#include "runtime/memory/allowance.h"
#include "runtime/memory/slab.h"
#include "xprt/rdma/channel.h"

namespace rdmarpc::xprt::rdma {

class ChunkBuffer {
 public:
  /// Blocks, and throws Error. A buffer without an `allowance` serves only one call.
  ChunkBuffer(fabric::Endpoint& endpoint, size_t size, std::optional<Allowance> allowance);

  std::span<std::byte> bytes() const { return memory_->mapping.bytes(); }
  const Region& region() const { return *region_; }
  fabric::Window& window() const { return *window_; }
  /// The buffer serves no other call while the Loan lasts.
  Loan lend();

  /// This is the window's key, from prepare_bind() until the window is known to be invalidated.
  std::optional<uint32_t> open_key;

 private:
  friend class ChunkBuffers;

  struct Memory {
    Mapping mapping;
    std::atomic<bool> is_lent{false};
  };

  bool is_lent() const { return memory_->is_lent.load(std::memory_order_acquire); }

  std::optional<Allowance> allowance_;
  std::shared_ptr<Memory> memory_;
  std::unique_ptr<Region> region_;
  std::unique_ptr<fabric::Window> window_;
  bool used_lately_ = true;
};

class ChunkBuffers {
 public:
  /// A buffer moves between lists by splicing, which allocates nothing.
  using Buffers = std::list<ChunkBuffer>;

  explicit ChunkBuffers(Channel& channel) : channel_(channel) {}

  /// Moves a buffer of at least `size` bytes to the end of `taken`, and returns it. Without one,
  /// it returns null and notes the size for order().
  ChunkBuffer* take(size_t size, Buffers& taken);
  bool has_missing() const { return !missing_.empty(); }
  /// Returns `unused` to the spares, and asks start_job() to allocate the buffers that take() could
  /// not find. Throws Error if the device has just refused them.
  void order(Buffers& unused);
  /// Whether buffers that order() asked for have yet to be allocated. The channel is flushed when
  /// that job ends.
  bool has_pending_order() const { return !ordered_.empty(); }
  /// Takes back a call's buffers, which the peer cannot reach any more.
  void put_back(Buffers& used);
  /// Lets go of the buffers that no call has, and returns whether that frees any locked memory.
  bool give_up_spares();

  /// Starts whatever must be made or destroyed, unless the endpoint has another job.
  void start_job();
  void stop() { trim_.cancel(); }
  /// Returns a job that owns all buffers, including `in_use`. Running the job destroys their
  /// windows. Destroying the job destroys the buffers.
  Job make_teardown_job(Buffers in_use);

 private:
  /// Only the job uses these while it runs.
  struct Work {
    Buffers retired;
    std::vector<size_t> sizes;
    Buffers made;
    std::optional<Error> error;
  };

  Buffers& spares_for(size_t size) { return spare_[size_class_for(size)]; }
  void collect_returned();
  void run_job();
  void end_job();
  void trim();

  Channel& channel_;
  std::array<Buffers, size_classes> spare_;
  /// The oldest loan is first.
  Buffers lent_;
  Buffers retired_;
  std::vector<size_t> missing_;
  std::vector<size_t> ordered_;
  /// The device refused the buffers of `refused_`, and no call has ended since they were ordered.
  std::optional<Error> error_;
  std::vector<size_t> refused_;
  bool has_call_ended_ = false;
  Work work_;
  Timer trim_{[this] { trim(); }};
};

}  // namespace rdmarpc::xprt::rdma
