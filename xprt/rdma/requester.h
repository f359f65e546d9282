// A Requester makes calls: the forward direction on a client, the backchannel on a server.
//
// A call in flight has a Slot, which stands for one credit and owns the RemoteRegions on the
// request's memory. They are destroyed before the request ends. A call that is withdrawn leaves its
// Slot behind, since the credit is spent until the reply comes.
#pragma once

#include <memory>
#include <vector>

#include "xprt/rdma/channel.h"
#include "xprt/xid_table.h"

namespace rdmarpc::xprt::rdma {

class Requester {
 public:
  explicit Requester(Channel& channel) : channel_(channel) {}

  /// This sends waiting requests, as far as there are credits and room.
  void advance();
  /// This takes a reply or an RDMA_ERROR. It returns false if it answers nothing, or cannot be
  /// understood.
  bool received(const ReceiveContext& reply);
  bool withdraw(Request& request);
  Connection::CallWindow window() const;

  /// release_regions() comes before the endpoint is destroyed, and abort() after.
  void release_regions();
  void abort();

 private:
  /// An Offer is a chunk of one segment. Its memory is empty if it was not offered.
  struct Offer {
    Bytes memory;
    uint32_t handle = 0;

    /// This returns what the responder wrote, or nothing if it did not give back what was offered.
    std::optional<Bytes> written(std::span<const rpc::Segment> returned) const;
  };

  struct Slot : XidEntry, TransportContext {
    Request* request = nullptr;
    std::vector<std::unique_ptr<fabric::RemoteRegion>> remote_regions;
    Offer write_chunk;
    Offer reply_chunk;
  };

  uint32_t credit_limit() const;
  size_t in_flight() const { return slots_.size() - free_slots_.size(); }
  Slot& take_slot();
  void put_back(Slot& slot);

  void send(Request& request, Slot& slot);
  rpc::Segment expose(Slot& slot, Bytes memory, fabric::RemoteRegion::Access access);
  rpc::Segment offer(Slot& slot, Offer& chunk, Bytes memory);
  void offer_chunks(Request& request, Slot& slot);
  void choose_read_chunks(Request& request, Slot& slot);
  Status take_reply(const ReceiveContext& reply, const Slot& slot, Request& request);

  Channel& channel_;
  std::vector<std::unique_ptr<Slot>> slots_;
  std::vector<Slot*> free_slots_;
  XidTable<Slot> pending_;
  size_t withdrawn_ = 0;
  uint32_t grant_ = 1;
  /// Memory could not be exposed, so nothing is sent until a call ends and gives some back.
  bool short_of_regions_ = false;
  rpc::RdmaHeader header_;
};

}  // namespace rdmarpc::xprt::rdma
