// These functions rebuild a call from its Read chunks (RFC 8166 3.4.5 and 3.5.3).
//
// The call becomes one run of bytes in a pool block. Each chunk is read straight into its place,
// and the rest of the message, inline or in a position-zero chunk, fills the gaps around them.
#pragma once

#include <optional>

#include "xprt/rdma/channel.h"

namespace rdmarpc::xprt::rdma {

/// This sorts the Read list into chunks and returns the size of the rebuilt call, or nothing if the
/// list is unsound or past the limits.
std::optional<size_t> measure_call(ReceiveContext& call, const TransportOptions& options);

/// This lays the measured call out in its exchange's block and fills `context` with the Reads.
/// `gaps` is scratch.
void build_reads(Channel& channel, SendContext& context, std::vector<Sge>& gaps);

}  // namespace rdmarpc::xprt::rdma
