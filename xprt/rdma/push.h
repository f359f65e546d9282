// These functions turn a reply into one chain: Writes into the offered chunks, then the Send (RFC
// 8166 3.4.6 and 3.5.3). The call's header is rewritten in place to become the reply's.
#pragma once

#include "xprt/rdma/channel.h"

namespace rdmarpc::xprt::rdma {

/// This returns the size of the header that will answer `call`, which echoes its Write list and
/// Reply chunk.
size_t reply_header_size(const rpc::RdmaHeader& call);

/// This notes the offered chunks in the exchange, and returns the longest reply that they and
/// `inline_room` can take.
size_t note_offer(const rpc::RdmaHeader& call, size_t inline_room, Exchange& exchange);

/// This sends the reply to a short call, if it was built in one piece right behind its header's
/// place. For any other reply it does nothing, and returns false.
inline bool build_short_reply(Channel& channel, SendContext& context, uint32_t credits) {
  const std::vector<xdr::Piece>& pieces = context.exchange->reply_pieces;
  std::byte* const header = context.buffer.data;
  if (!context.call->is_short_call || pieces.size() != 1 || pieces[0].bulk ||
      pieces[0].bytes.data() != header + rpc::min_rdma_header_size) {
    return false;
  }
  const size_t size = pieces[0].bytes.size();
  rpc::encode_short_header(rpc::ShortHeader(header, rpc::min_rdma_header_size),
                           context.call->header.xid, credits);
  context.add_send(static_cast<uint32_t>(rpc::min_rdma_header_size + size));
  channel.counters.add(Counter::inline_bytes, size);
  return true;
}

/// This returns false, with the chain left empty, if the reply does not fit. It sets `must_signal`
/// if the chain uses the exchange's memory. `rest` is scratch.
bool build_reply(Channel& channel, SendContext& context, uint32_t credits, std::vector<Sge>& rest);

void build_error(SendContext& context, rpc::RdmaError error, uint32_t credits);

}  // namespace rdmarpc::xprt::rdma
