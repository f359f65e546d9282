// Turning a reply into one chain: Writes into the offered chunks, then the Send (RFC 8166 3.4.6
// and 3.5.3). The call's header is rewritten in place to become the reply's.
#pragma once

#include "xprt/rdma/channel.h"

namespace rdmarpc::xprt::rdma {

/// The size of the header that will answer `call`, which echoes its Write list and Reply chunk.
size_t reply_header_size(const rpc::RdmaHeader& call);

/// Notes the offered chunks in the exchange, and returns the longest reply that they and
/// `inline_room` can take.
size_t note_offer(const rpc::RdmaHeader& call, size_t inline_room, Exchange& exchange);

/// False, with the chain left empty, if the reply does not fit. The chain is urgent if it uses
/// the exchange's memory. `rest` is scratch.
bool build_reply(Channel& channel, SendContext& context, uint32_t credits, std::vector<Sge>& rest);

void build_error(SendContext& context, rpc::RdmaError error, uint32_t credits);

}  // namespace rdmarpc::xprt::rdma
