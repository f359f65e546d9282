#include "tests/xprt/rdma/wire.h"

#include <fmt/core.h>

#include <algorithm>

#include "rdmarpc/error.h"

namespace rdmarpc::sim {
namespace {

void put(Words& out, const Segment& segment) {
  out.insert(out.end(),
             {segment.handle, segment.length, static_cast<uint32_t>(segment.offset >> 32),
              static_cast<uint32_t>(segment.offset)});
}

void put(Words& out, const Chunk& chunk) {
  out.insert(out.end(), {1, static_cast<uint32_t>(chunk.size())});
  for (const Segment& segment : chunk) {
    put(out, segment);
  }
}

struct Reader {
  uint32_t word() { return word_at(bytes, next++); }

  bool more() {
    const uint32_t flag = word();
    if (flag > 1) {
      throw Error("a list's flag is neither 0 nor 1");
    }
    return flag == 1;
  }

  Segment segment() {
    Segment result{.handle = word(), .length = word(), .offset = uint64_t{word()} << 32};
    result.offset |= word();
    return result;
  }

  Chunk chunk() {
    Chunk result;
    for (uint32_t count = word(); count != 0; --count) {
      result.push_back(segment());
    }
    return result;
  }

  Bytes bytes;
  size_t next = 0;
};

}  // namespace

Data words(const Words& values) {
  Data data;
  for (const uint32_t value : values) {
    for (const int shift : {24, 16, 8, 0}) {
      data.push_back(static_cast<std::byte>(value >> shift));
    }
  }
  return data;
}

uint32_t word_at(Bytes bytes, size_t index) {
  if (bytes.size() < 4 * index + 4) {
    throw Error("a message ends too soon");
  }
  uint32_t value = 0;
  for (const std::byte byte : bytes.subspan(4 * index, 4)) {
    value = value << 8 | std::to_integer<uint32_t>(byte);
  }
  return value;
}

Data operator+(Data left, const Data& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Data opaque(const Data& data) {
  return words({static_cast<uint32_t>(data.size())}) + data + Data((4 - data.size() % 4) % 4);
}

Data slice(const Data& data, size_t start, size_t size) {
  start = std::min(start, data.size());
  return copy_of(std::span(data).subspan(start, std::min(size, data.size() - start)));
}

Data rpc_call(uint32_t xid, uint32_t program, uint32_t procedure) {
  return words({xid, 0, 2, program, 1, procedure, 0, 0, 0, 0});
}

Data rpc_reply(uint32_t xid, uint32_t accept_stat) { return words({xid, 1, 0, 0, 0, accept_stat}); }

Data private_data(uint32_t send, uint32_t receive, uint8_t flags) {
  return words({0xf6ab0e18, 1U << 24 | uint32_t{flags} << 16 | (send - 1) << 8 | (receive - 1)});
}

Chunk filled(Chunk chunk, const Words& lengths) {
  for (size_t i = 0; i < chunk.size(); ++i) {
    chunk[i].length = i < lengths.size() ? lengths[i] : 0;
  }
  return chunk;
}

uint32_t length_of(const Chunk& chunk) {
  uint32_t length = 0;
  for (const Segment& segment : chunk) {
    length += segment.length;
  }
  return length;
}

Message Message::parse(Bytes bytes) {
  Reader in{bytes};
  Message message{.xid = in.word(), .version = in.word(), .credits = in.word(), .type = in.word()};
  if (message.type <= rdma_nomsg) {
    while (in.more()) {
      message.reads.push_back({in.word(), in.segment()});
    }
    while (in.more()) {
      message.writes.push_back(in.chunk());
    }
    if (in.more()) {
      message.reply = in.chunk();
    }
  }
  message.payload = copy_of(bytes.subspan(4 * in.next));
  return message;
}

Data Message::encode() const {
  Words out{xid, version, credits, type};
  if (type <= rdma_nomsg) {
    for (const ReadSegment& read : reads) {
      out.insert(out.end(), {1, read.position});
      put(out, read.target);
    }
    out.push_back(0);
    for (const Chunk& chunk : writes) {
      put(out, chunk);
    }
    out.push_back(0);
    if (reply) {
      put(out, *reply);
    } else {
      out.push_back(0);
    }
  }
  return words(out) + payload;
}

void Message::add_read_chunk(uint32_t position, const Chunk& chunk) {
  for (const Segment& segment : chunk) {
    reads.push_back({position, segment});
  }
}

bool Message::operator==(const Message& other) const {
  return xid == other.xid && version == other.version && type == other.type &&
         reads == other.reads && writes == other.writes && reply == other.reply &&
         payload == other.payload;
}

std::ostream& operator<<(std::ostream& stream, const Message& message) {
  const Data bytes = message.encode();
  stream << bytes.size() << " bytes:";
  for (size_t i = 0; i < std::min<size_t>(bytes.size() / 4, 48); ++i) {
    stream << fmt::format(" {:x}", word_at(bytes, i));
  }
  return stream;
}

}  // namespace rdmarpc::sim
