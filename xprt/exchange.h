#pragma once

#include <vector>

#include "rdmarpc/xdr.h"
#include "runtime/memory/shard_pool.h"
#include "xprt/file_pages.h"
#include "xprt/transport_context.h"

namespace rdmarpc::xprt {

class Connection;

/// One incoming call, from its arrival until its reply has left. The ShardContext makes and
/// recycles it. It is the transport's, except from ShardContext::deliver() until
/// Connection::reply(), when it is the dispatcher's and may be on any thread. Its memory stays
/// valid throughout, whatever becomes of the connection.
struct Exchange : Reservation {
  enum class Outcome {
    reply,
    chunk_error,  ///< RDMA sends ERR_CHUNK. Others send the SYSTEM_ERR in `reply_pieces`.
    no_reply,     ///< RDMA must answer, so it sends the SYSTEM_ERR in `reply_pieces`.
    close,
  };

  Connection* connection = nullptr;
  TransportContext* context = nullptr;

  /// These are the first bytes of the call. They are valid only while the call waits for pool
  /// memory, or has pool memory and is still arriving.
  Bytes head;
  /// The whole call, with the data of Read chunks in its place.
  Bytes message;
  std::vector<Bytes> read_chunks;
  std::vector<size_t> write_chunks;
  size_t reply_chunk = 0;

  /// The reply is built here.
  std::span<std::byte> reply_space;
  /// The transport's own buffer, which serves for a reply that fits. Only reserve() sets it.
  std::span<std::byte> own_space;
  /// The space is all that the requester made room for, so overflowing it is a chunk error.
  bool is_space_limited_by_requester = false;

  Outcome outcome = Outcome::reply;
  /// On a connection that needs registered memory, every piece lies in reply_space or in the
  /// arguments' block.
  std::vector<xdr::Piece> reply_pieces;
  /// These take the place of one of the pieces. Only a TCP connection gets any.
  std::unique_ptr<FilePages> file_pages;
  std::string close_reason;

  /// The call has been answered, and waits for the memory that
  /// Connection::reserve_for_parked_reply() asked for.
  bool is_late = false;

  void granted() final;
  void denied(const std::string& reason) final;

 protected:
  ~Exchange() = default;
};

}  // namespace rdmarpc::xprt
