// RPC-over-RDMA and RPC messages, word by word from the RFCs. It shares nothing with rpc/, so
// that a mistake there cannot cancel itself out.
#pragma once

#include <initializer_list>
#include <optional>
#include <ostream>
#include <vector>

#include "tests/xprt/fabric/memory/end.h"

namespace rdmarpc::sim {

constexpr uint32_t rdma_msg = 0;
constexpr uint32_t rdma_nomsg = 1;
constexpr uint32_t rdma_msgp = 2;
constexpr uint32_t rdma_done = 3;
constexpr uint32_t rdma_error = 4;
constexpr uint32_t err_vers = 1;
constexpr uint32_t err_chunk = 2;

/// The sizes of a transport header without chunks, and of RPC headers with AUTH_NONE.
constexpr uint32_t short_header_size = 28;
constexpr uint32_t call_header_size = 40;
constexpr uint32_t reply_header_size = 24;

using Words = std::vector<uint32_t>;

Data words(const Words& values);
uint32_t word_at(Bytes bytes, size_t index);
Data operator+(Data left, const Data& right);
/// With its length and its padding.
Data opaque(const Data& data);
Data slice(const Data& data, size_t start, size_t size = SIZE_MAX);

Data rpc_call(uint32_t xid, uint32_t program, uint32_t procedure);
Data rpc_reply(uint32_t xid, uint32_t accept_stat = 0);
/// RFC 8797, with sizes in KiB.
Data private_data(uint32_t send, uint32_t receive, uint8_t flags = 0);

struct Segment {
  uint32_t handle = 0;
  uint32_t length = 0;
  uint64_t offset = 0;

  bool operator==(const Segment& other) const = default;
};
using Chunk = std::vector<Segment>;

/// `chunk` as a responder returns it after writing `lengths`.
Chunk filled(Chunk chunk, const Words& lengths);
uint32_t length_of(const Chunk& chunk);

struct ReadSegment {
  uint32_t position = 0;
  Segment target;

  bool operator==(const ReadSegment& other) const = default;
};

/// Only RDMA_MSG and RDMA_NOMSG have the chunk lists. The body of any other is all `payload`.
struct Message {
  uint32_t xid = 0;
  uint32_t version = 1;
  uint32_t credits = 128;
  uint32_t type = rdma_msg;
  std::vector<ReadSegment> reads;
  std::vector<Chunk> writes;
  std::optional<Chunk> reply;
  Data payload;

  /// Throws Error.
  static Message parse(Bytes bytes);
  Data encode() const;
  void add_read_chunk(uint32_t position, const Chunk& chunk);

  /// Credits aside.
  bool operator==(const Message& other) const;
};

std::ostream& operator<<(std::ostream& stream, const Message& message);

}  // namespace rdmarpc::sim
