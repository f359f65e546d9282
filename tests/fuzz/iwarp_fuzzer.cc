// The iWARP decoders. One Receiver reads a stream from a socket, with all its guessing about where
// payload belongs, and another is handed the same bytes. They must end up the same.
#include <sys/socket.h>

#include <cstring>
#include <deque>

#include "tests/fuzz/framing.h"
#include "tests/fuzz/script.h"
#include "xprt/fabric/iwarp/handshake.h"
#include "xprt/fabric/iwarp/receiver.h"

namespace rdmarpc::fuzz {
namespace {

using namespace xprt::fabric;
using namespace xprt::fabric::iwarp;

enum Action : uint8_t {
  fpdu,
  raw,
  arrive,
  receive,
  read,
  expose_source,
  expose_sink,
  withdraw,
  action_count
};

/// A script counts STags in strides.
constexpr uint32_t first_stag = 1;
constexpr size_t max_steps = 48;

void check_start_frame(Bytes input, StartFrame::Kind kind) {
  const auto parse = [kind](Bytes bytes) -> std::optional<StartFrame> {
    StartFrameReader reader(kind);
    auto result = StartFrameReader::Result::incomplete;
    for (Script rest(bytes); result == StartFrameReader::Result::incomplete && !rest.empty();) {
      result = reader.add(rest.bytes(reader.wanted()));
    }
    return result == StartFrameReader::Result::complete ? std::optional(reader.frame())
                                                        : std::nullopt;
  };
  if (const auto frame = parse(input)) {
    const auto again = parse(frame->encode());
    require(again && again->encode() == frame->encode(), "a start frame survives a round trip");
    const StartFrame reply = make_rejection(*frame, frame->private_data);
    require(reply.incompatibility() == nullptr && !reply.exceeds_our_ird(),
            "we could take our own reply");
  }
}

/// One receiving end. Each buffer is an allocation of its own, so that ASan guards it.
struct End : SocketPair {
  End(bool crc, bool send_rtr) {
    sender.configure({.crc = crc, .read_depth = 2, .mss = 1448});
    receiver.configure(crc, send_rtr);
  }

  void post_receive(uint32_t size) {
    receiver.post({0, {buffers.emplace_back(size + 1).data(), size, 0}});
  }
  void post_read(uint32_t size) {
    const Sge sge{sinks.emplace_back(size + 1).data(), size + 1, 0};
    sender.post({.opcode = Opcode::read, .signalled = true, .sges = {&sge, 1}});
  }
  void expose(uint32_t size, RemoteRegion::Access access) {
    remote_regions.push_back(keys.expose(exposed.emplace_back(size + 1), access));
  }
  void withdraw() {
    if (!remote_regions.empty()) {
      remote_regions.pop_front();
      exposed.pop_front();
    }
  }

  void collect() {
    size_t budget = 1;
    sender.flush(near.get(), budget);
    while (const auto message = receiver.take_received()) {
      sizes.push_back(message->size);
    }
    while (sender.take_completion()) {
      filled.push_back(std::move(sinks.front()));
      sinks.pop_front();
    }
  }

  Keys keys{first_stag * Keys::stride};
  Sender sender{keys};
  Receiver receiver{keys, sender};
  std::deque<Buffer> buffers;
  std::deque<Buffer> sinks;
  std::deque<Buffer> filled;
  std::deque<Buffer> exposed;
  std::deque<std::unique_ptr<RemoteRegion>> remote_regions;
  std::vector<uint32_t> sizes;
};

/// Makes FPDUs that are right except where the script says otherwise.
class Framer {
 public:
  void add(Script& script, Buffer& stream) {
    Header header{.operation = static_cast<Operation>(script.below(8))};
    const uint32_t flags = script.number(1);
    header.last = (flags & 1) != 0;
    header.size = std::min(script.number((flags & 2) != 0 ? 2 : 1), max_fpdu_payload);
    header.stag = static_cast<uint32_t>(script.below(8)) * Keys::stride;
    std::array<std::byte, ReadRequest::encoded_size> request{};
    Bytes payload = Bytes(noise()).subspan(stream.size() % 251, header.size);
    if (header.operation == Operation::read_request) {
      request = ReadRequest{1, 0, header.size, header.stag, script.number(1)}.encode();
      payload = request;
    }
    Position& position = positions_[std::min(static_cast<size_t>(header.operation), size_t{3})];
    header.msn = position.msn;
    header.offset = position.offset;
    position = header.last ? Position{position.msn + 1, 0}
                           : Position{position.msn, position.offset + header.size};

    const size_t start = stream.size();
    append_fpdu(stream, header, payload);
    if ((flags & 0xf0) == 0xf0) {
      const size_t at = start + script.below(untagged_header_size);
      stream[at] = static_cast<std::byte>(script.number(1));
    }
  }

 private:
  struct Position {
    uint32_t msn = 1;
    uint64_t offset = 0;
  };

  static const Buffer& noise() {
    static const Buffer bytes = [] {
      Buffer made(size_t{64} << 10);
      std::ranges::generate(
          made, [n = 1U]() mutable { return static_cast<std::byte>((n *= 69069) >> 24); });
      return made;
    }();
    return bytes;
  }

  std::array<Position, 4> positions_;
};

void deliver(Bytes bytes, End& reading, End& told) {
  static Buffer scratch(size_t{256} << 10);
  told.receiver.consume(bytes);
  while (!bytes.empty()) {
    const ssize_t sent = send(reading.far.get(), bytes.data(), bytes.size(), 0);
    require(sent > 0, "an empty socket takes bytes");
    bytes = bytes.subspan(sent);
    while (reading.receiver.read(reading.near.get(), scratch).size > 0) {
    }
  }
}

// Element by element, the comparison would be traced, and slow.
bool same(const std::deque<Buffer>& left, const std::deque<Buffer>& right) {
  return std::ranges::equal(left, right, [](const Buffer& a, const Buffer& b) {
    return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size()) == 0;
  });
}

void check_stream(Script script) {
  const uint32_t flags = script.number(1);
  End reading((flags & 1) != 0, (flags & 2) != 0);
  End told((flags & 1) != 0, (flags & 2) != 0);
  Framer framer;
  Buffer stream;
  size_t delivered = 0;
  const auto advance = [&](size_t most) {
    const size_t size = std::min(most, stream.size() - delivered);
    deliver(Bytes(stream).subspan(delivered, size), reading, told);
    delivered += size;
  };
  for (size_t step = 0; step < max_steps && !script.empty(); ++step) {
    const uint32_t action = script.below(action_count);
    if (action == fpdu) {
      framer.add(script, stream);
      continue;
    }
    const uint32_t size = script.number(script.below(3) + 1) % (256 << 10);
    if (action == raw) {
      const Bytes bytes = script.bytes(size);
      stream.insert(stream.end(), bytes.begin(), bytes.end());
    } else if (action == arrive) {
      advance(size);
    }
    for (End* end : {&reading, &told}) {
      if (action == receive) {
        end->post_receive(size);
      } else if (action == read) {
        end->post_read(size);
      } else if (action == expose_source || action == expose_sink) {
        end->expose(size, action == expose_source ? RemoteRegion::Access::remote_read
                                                  : RemoteRegion::Access::remote_write);
      } else if (action == withdraw) {
        end->withdraw();
      }
      end->collect();
    }
  }
  advance(SIZE_MAX);
  const auto outcome = [](End& end) {
    end.collect();
    end.receiver.consume({});
    const auto& violation = end.receiver.violation();
    return std::tuple(end.sizes, violation ? describe(violation->fault()) : "",
                      end.receiver.peer_terminated());
  };
  require(outcome(reading) == outcome(told), "both ends saw the same messages");
  require(same(reading.buffers, told.buffers) && same(reading.filled, told.filled) &&
              same(reading.exposed, told.exposed),
          "both ends placed the same bytes");
}

}  // namespace

void run(Bytes input) {
  check_start_frame(input, StartFrame::Kind::request);
  check_start_frame(input, StartFrame::Kind::reply);
  check_stream(Script(input));
}

std::vector<Buffer> seeds() {
  const auto frame = [](Operation operation, bool last, size_t size, size_t stag) {
    return octets({fpdu, static_cast<size_t>(operation), last ? 3U : 2U, size >> 8, size, stag});
  };
  const auto act = [](Action action, size_t size) {
    return octets({action, 2, size >> 16, size >> 8, size});
  };
  Buffer bulk = act(read, 99'999) + act(receive, 64);
  for (const size_t size : {20'000, 20'000, 20'000, 20'000}) {
    bulk = bulk + frame(Operation::read_response, false, size, first_stag);
  }
  bulk = bulk + frame(Operation::read_response, true, 20'000, first_stag) +
         frame(Operation::send, true, 64, 0) + act(arrive, 100);
  const Buffer small = act(expose_sink, 64) + act(expose_source, 64) + act(receive, 64) +
                       frame(Operation::write, true, 33, first_stag) +
                       frame(Operation::read_request, true, 33, first_stag + 1) + octets({1}) +
                       frame(Operation::send_invalidate, true, 8, first_stag) +
                       frame(Operation::terminate, true, 4, 0);
  const StartFrame request = make_request(2, true, Buffer(8));
  return {request.encode(), make_reply(request, false, {}).encode(), octets({0}) + bulk,
          octets({1}) + bulk, octets({1}) + small};
}

}  // namespace rdmarpc::fuzz
