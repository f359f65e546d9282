#pragma once

#include <deque>
#include <map>

#include "tests/xprt/fabric/memory/end.h"
#include "tests/xprt/fabric/memory/memory_fabric.h"
#include "tests/xprt/rdma/wire.h"

namespace rdmarpc::sim {

/// Speaks raw RPC-over-RDMA, in either role, and does only what the test tells it to. Its fabric
/// needs no registration. What cannot be done throws Error.
class ScriptedPeer final : public End {
 public:
  /// Starts the handshake, with `receives` buffers of `receive_size` bytes that it keeps posted.
  ScriptedPeer(Scheduler& scheduler, Loop& loop, std::unique_ptr<fabric::Endpoint> endpoint,
               Bytes private_data, uint32_t receive_size, uint32_t receives);

  /// Sends without letting anything run.
  void put(const Data& bytes);
  void put(const Message& message) { put(message.encode()); }
  /// Lets everything run, and takes all that has come.
  std::vector<Message> drain();
  /// The same, when that must be exactly one message.
  Message take();
  Message exchange(const Data& bytes);
  Message exchange(const Message& message) { return exchange(message.encode()); }

  /// As a requester. `data` is cut at `lengths`, and the rest is one more segment. Each segment
  /// has a region of its own.
  Chunk source(const Data& data, Words lengths = {});
  Chunk sink(const Words& lengths);
  /// What `chunk`'s segments hold, joined.
  Data contents(const Chunk& chunk) const;
  /// What a sink holds until it is written.
  static Data blank(size_t size) { return Data(size, std::byte{0xee}); }

  /// As a responder. write() returns the chunk with the lengths written.
  Data read(const Chunk& chunk);
  Chunk write(Chunk chunk, const Data& data);

  Probe& own_end() const { return probe(**this); }
  bool is_closed() const { return close_reason.has_value(); }

  void received(uint32_t id, uint32_t size) override;

  std::deque<Data> inbox;
  /// From the last message that was taken.
  uint32_t credits = 0;

 private:
  struct Exposed {
    Bytes memory;
    uint64_t offset;
  };

  Segment add_region(const Data& data, fabric::RemoteRegion::Access access);
  void transfer(fabric::Opcode opcode, const fabric::Sge& local, const Segment& remote);

  Scheduler& scheduler_;
  std::vector<fabric::Sge> receives_;
  std::map<uint32_t, Exposed> exposed_;
};

}  // namespace rdmarpc::sim
