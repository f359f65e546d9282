#include "tests/xprt/rdma/scripted_peer.h"

#include <fmt/core.h>

#include <algorithm>

#include "rdmarpc/error.h"

namespace rdmarpc::sim {

using Access = fabric::RemoteRegion::Access;

ScriptedPeer::ScriptedPeer(Scheduler& scheduler, Loop& loop,
                           std::unique_ptr<fabric::Endpoint> endpoint, Bytes private_data,
                           uint32_t receive_size, uint32_t receives)
    : End(std::move(endpoint)), scheduler_(scheduler) {
  open(loop, {.send = 8192, .receive = receives});
  for (uint32_t id = 0; id < receives; ++id) {
    receive(id, receives_.emplace_back(buffer(Data(receive_size))));
  }
  (*this)->start(private_data);
}

void ScriptedPeer::received(uint32_t id, uint32_t size) {
  inbox.push_back(copy_of({receives_[id].data, size}));
  receive(id, receives_[id]);
}

void ScriptedPeer::put(const Data& bytes) {
  if (!is_established || is_closed() || !send(bytes)) {
    throw Error("cannot send: " + close_reason.value_or("the connection is not established"));
  }
}

std::vector<Message> ScriptedPeer::drain() {
  scheduler_.settle();
  std::vector<Message> messages;
  for (const Data& bytes : std::exchange(inbox, {})) {
    credits = messages.emplace_back(Message::parse(bytes)).credits;
  }
  return messages;
}

Message ScriptedPeer::take() {
  std::vector<Message> messages = drain();
  if (messages.size() != 1) {
    throw Error(fmt::format("{} messages came in place of one; the connection is {}",
                            messages.size(), is_closed() ? "closed: " + *close_reason : "open"));
  }
  return std::move(messages.front());
}

Message ScriptedPeer::exchange(const Data& bytes) {
  put(bytes);
  return take();
}

Segment ScriptedPeer::add_region(const Data& data, Access access) {
  if (data.empty()) {
    return {.handle = 0xdead, .offset = 0xdead};
  }
  const fabric::Sge memory = buffer(data);
  const fabric::RemoteRegion& region = expose({memory.data, memory.size}, access);
  exposed_[region.rkey()] = {{memory.data, memory.size}, region.offset()};
  return {region.rkey(), memory.size, region.offset()};
}

Chunk ScriptedPeer::source(const Data& data, Words lengths) {
  Chunk chunk;
  lengths.push_back(UINT32_MAX);
  for (const uint32_t length : lengths) {
    chunk.push_back(add_region(slice(data, length_of(chunk), length), Access::remote_read));
  }
  return chunk;
}

Chunk ScriptedPeer::sink(const Words& lengths) {
  Chunk chunk;
  for (const uint32_t length : lengths) {
    chunk.push_back(add_region(blank(length), Access::remote_write));
  }
  return chunk;
}

Data ScriptedPeer::contents(const Chunk& chunk) const {
  Data data;
  for (const Segment& segment : chunk) {
    if (segment.length != 0) {
      const Exposed& region = exposed_.at(segment.handle);
      data = std::move(data) +
             slice(copy_of(region.memory), segment.offset - region.offset, segment.length);
    }
  }
  return data;
}

void ScriptedPeer::transfer(fabric::Opcode opcode, const fabric::Sge& local,
                            const Segment& remote) {
  const size_t before = completions.size();
  scheduler_.settle();
  post({opcode, true, false, 0, {&local, 1}, remote.handle, remote.offset});
  scheduler_.settle();
  if (completions.size() == before || is_closed()) {
    throw Error("cannot reach a segment: " + close_reason.value_or("no completion"));
  }
}

Data ScriptedPeer::read(const Chunk& chunk) {
  Data data;
  for (const Segment& segment : chunk) {
    const fabric::Sge local = buffer(Data(segment.length));
    transfer(fabric::Opcode::read, local, segment);
    data = std::move(data) + copy_of({local.data, local.size});
  }
  return data;
}

Chunk ScriptedPeer::write(Chunk chunk, const Data& data) {
  size_t written = 0;
  for (Segment& segment : chunk) {
    const Data piece = slice(data, written, segment.length);
    segment.length = static_cast<uint32_t>(piece.size());
    written += piece.size();
    if (!piece.empty()) {
      transfer(fabric::Opcode::write, buffer(piece), segment);
    }
  }
  if (written != data.size()) {
    throw Error("the chunk is too small");
  }
  return chunk;
}

}  // namespace rdmarpc::sim
