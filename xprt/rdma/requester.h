// A Requester makes calls: the forward direction on a client, the backchannel on a server.
//
// A call in flight has a Slot, which stands for one credit and owns what the peer can reach. That
// is ChunkBuffers behind windows if the device has them, and otherwise RemoteRegions on the
// request's own memory. The peer loses its access before the request ends. A withdrawn call's Slot
// stays in use until the reply comes, since only the reply returns the credit.
#pragma once

#include <memory>
#include <vector>

#include "xprt/rdma/chunk_buffers.h"
#include "xprt/xid_table.h"

namespace rdmarpc::xprt::rdma {

class Requester {
 public:
  explicit Requester(Channel& channel) : channel_(channel) {}

  /// This sends waiting requests, as far as there are credits and room.
  void advance();
  /// This takes a reply or an RDMA_ERROR. It returns false if the message matches no call, or
  /// cannot be understood.
  bool received(const ReceiveContext& reply);
  void invalidated(uint32_t rkey);
  /// A context in the state `invalidating` has finished.
  void finished(SendContext& context);
  bool withdraw(Request& request);
  Connection::CallWindow window() const;

  /// release_regions() and make_teardown_job() are called before the endpoint is destroyed,
  /// and abort() after.
  void release_regions();
  Job make_teardown_job();
  void abort();

 private:
  /// An Offer is a chunk of one segment. Its memory is empty if it was not offered.
  struct Offer {
    Bytes memory;
    uint32_t handle = 0;
    /// The memory lies in this buffer, if windows are used.
    ChunkBuffer* buffer = nullptr;

    /// This returns what the responder wrote, or nothing if it did not give back what was offered.
    std::optional<Bytes> written(std::span<const rpc::Segment> returned) const;
  };

  /// A Slot's SendContext holds the invalidations of the windows that the reply has left open.
  struct Slot : XidEntry, SendContext {
    Request* request = nullptr;
    std::vector<std::unique_ptr<fabric::RemoteRegion>> remote_regions;
    ChunkBuffers::Buffers buffers;
    Offer write_chunk;
    Offer reply_chunk;
    /// This is what the reply's header said.
    Status status;
  };

  uint32_t credit_limit() const;
  size_t in_flight() const { return slots_.size() - free_slots_.size(); }
  Slot& take_slot();
  void put_back(Slot& slot);

  void send_waiting();
  bool send(Request& request, Slot& slot);
  bool open_windows(const Request& request, Slot& slot);
  void expose_regions(Request& request, Slot& slot);
  void offer_chunks(const Request& request);
  void choose_read_chunks(const Request& request);
  Status take_reply(const ReceiveContext& reply, const Slot& slot, Request& request);
  void apply_invalidation(Slot* likely);
  void end_call(Slot& slot, Status&& status);

  Channel& channel_;
  ChunkBuffers buffers_{channel_};
  std::vector<std::unique_ptr<Slot>> slots_;
  std::vector<Slot*> free_slots_;
  XidTable<Slot> pending_;
  size_t withdrawn_ = 0;
  uint32_t grant_ = 1;
  /// Memory could not be exposed, so nothing is sent until a call ends and gives some back.
  bool short_of_regions_ = false;
  /// The peer has closed the window with this key, and its buffer's `open_key` has not been cleared
  /// yet.
  std::optional<uint32_t> invalidated_;
  rpc::RdmaHeader header_;
};

}  // namespace rdmarpc::xprt::rdma
