// A peer on a plain socket that spells out its bytes, sharing no code with the fabric it tests.
// One thread plays both sides, and runs the loop whenever it waits.
#pragma once

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <string>
#include <vector>

#include "xprt/fabric/fabric.h"
#include "xprt/net/socket.h"

namespace rdmarpc::xprt::fabric::raw {

using namespace std::chrono_literals;
using namespace std::string_literals;

inline std::string number(uint64_t value, size_t size) {
  std::string bytes(size, 0);
  for (; size != 0; value >>= 8) {
    bytes[--size] = static_cast<char>(value);
  }
  return bytes;
}

inline uint64_t number_at(std::string_view bytes, size_t at, size_t size) {
  uint64_t value = 0;
  for (const char byte : bytes.substr(at, size)) {
    value = value << 8 | static_cast<uint8_t>(byte);
  }
  return value;
}

inline std::string pattern(size_t size, uint32_t seed = 1) {
  std::string bytes(size, 0);
  for (char& byte : bytes) {
    seed = seed * 1664525 + 1013904223;
    byte = static_cast<char>(seed >> 24);
  }
  return bytes;
}

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline Sge sge_of(std::span<char> memory) {
  return {reinterpret_cast<std::byte*>(memory.data()), static_cast<uint32_t>(memory.size()), 0};
}

enum : uint8_t { markers = 0x80, crc = 0x40, reject = 0x20, enhanced = 0x10 };

inline std::string start_frame(const char* kind, int flags, int revision, const std::string& data) {
  return "MPA ID "s + kind + " Frame" + number(flags, 1) + number(revision, 1) +
         number(data.size(), 2) + data;
}
inline std::string depths(int ird, int ord) { return number(ird, 2) + number(ord, 2); }

// Both control bytes, without the last flag.
enum Control : uint16_t {
  op_write = 0x8140,
  op_read = 0x0141,
  op_response = 0x8142,
  op_send = 0x0143,
  op_invalidate = 0x0144,
  op_solicited = 0x0145,
  op_solicited_invalidate = 0x0146,
  op_terminate = 0x0147,
  last = 0x4000,
};

inline std::string tagged(int control, uint32_t stag, uint64_t offset, const std::string& data) {
  return number(control, 2) + number(stag, 4) + number(offset, 8) + data;
}

inline std::string untagged(int control, uint32_t stag, uint32_t queue, uint32_t msn,
                            uint32_t offset, const std::string& data) {
  return number(control, 2) + number(stag, 4) + number(queue, 4) + number(msn, 4) +
         number(offset, 4) + data;
}

inline std::string send_message(uint32_t msn, const std::string& data) {
  return untagged(op_send | last, 0, 0, msn, 0, data);
}

/// Names sink 7 at offset 9.
inline std::string read_request(uint32_t msn, uint32_t stag, uint64_t offset, uint32_t size) {
  return untagged(
      op_read | last, 0, 1, msn, 0,
      number(7, 4) + number(9, 8) + number(size, 4) + number(stag, 4) + number(offset, 8));
}

inline std::string fpdu(const std::string& ulpdu, bool with_crc) {
  std::string bytes = number(ulpdu.size(), 2) + ulpdu;
  bytes.resize((bytes.size() + 3) / 4 * 4);
  boost::crc_optimal<32, 0x1edc6f41, ~0U, ~0U, true, true> sum;
  if (with_crc) {
    sum.process_bytes(bytes.data(), bytes.size());
  }
  const std::string trailer = number(with_crc ? sum.checksum() : 0, 4);
  return bytes.append(trailer.rbegin(), trailer.rend());
}

/// Time stands still unless a test moves it.
struct StoppedClock final : Environment {
  TimePoint now() override { return time; }
  void offload(Job job) override { job(); }
  TimePoint time;
};

class Rig : public Events, public ListenerEvents {
 public:
  Rig() = default;
  Rig(const Rig&) = delete;
  virtual ~Rig() {
    socket.reset();
    remote_regions.clear();
    if (attached) {
      endpoint->detach();
    }
  }

  template <class Condition>
  void until(Condition condition) {
    const TimePoint deadline = Clock::now() + 20s;
    while (!condition()) {
      if (Clock::now() > deadline) {
        throw Error("waited in vain; closed: " + reason.value_or("no"));
      }
      loop.run_once(0s);
    }
  }
  /// Runs the loop until it has nothing to do. On loopback, what was sent has arrived.
  void settle() {
    until([&] { return !loop.run_once(0s); });
  }
  void pass(Duration time) {
    clock.time += time;
    settle();
  }

  void listen(const char* host = "127.0.0.1", unsigned backlog = 8) {
    listener = fabric->listen(loop, *Address::parse(host), backlog, options, *this);
  }
  Fd connect() {
    if (!listener) {
      listen();
    }
    const Address address = listener->address();
    Fd made(::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK, 0));
    const int on = 1;
    setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(made.get(), IPPROTO_TCP, TCP_MAXSEG, &segment_size, sizeof segment_size);
    if (::connect(made.get(), address.data(), address.size()) != 0 && errno != EINPROGRESS) {
      throw Error(connect_error_text(errno));
    }
    return made;
  }
  void request(const std::string& frame) {
    socket = connect();
    put(frame);
    until([&] { return endpoint || !refusals.empty(); });
  }
  void start(const std::string& private_data = {}) {
    endpoint->open(loop, {64, 64});
    endpoint->attach(*this);
    attached = true;
    endpoint->start(bytes_of(private_data));
  }
  /// The fabric is the responder, and has heard from us.
  void establish(bool use_crc = true, int ird = 16) {
    with_crc = use_crc;
    request(start_frame("Req", enhanced | (with_crc ? crc : 0), 2, depths(ird, 128)));
    start();
    get_start_frame();
    put_fpdu(tagged(op_write | last, 0, 0, ""));
    settle();
  }
  /// The fabric is the initiator. Returns its request.
  std::string be_dialled(const std::string& private_data = {}) {
    const SocketListener server(loop, *Address::parse("127.0.0.1"), 1, options,
                                [&](Fd accepted, const Address&) { socket = std::move(accepted); });
    endpoint = fabric->dial(server.address(), {}, options);
    start(private_data);
    until([&] { return bool(socket); });
    return get_start_frame();
  }

  void put(std::string_view bytes) {
    until([&] {
      const ssize_t size = ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      bytes.remove_prefix(std::max<ssize_t>(size, 0));
      return bytes.empty();
    });
  }
  void put_fpdu(const std::string& ulpdu) { put(fpdu(ulpdu, with_crc)); }

  /// Comes up short only at the end of the stream.
  std::string get(size_t size) {
    std::string bytes(size, 0);
    size_t done = 0;
    until([&] {
      const ssize_t got = done == size ? 0 : recv(socket.get(), &bytes[done], size - done, 0);
      done += std::max<ssize_t>(got, 0);
      return done == size || got == 0 || (got < 0 && errno != EAGAIN);
    });
    return bytes.substr(0, done);
  }
  std::string get_start_frame() {
    const std::string head = get(20);
    return head + get(number_at(head, 18, 2));
  }
  /// Returns the ULPDU, having checked its framing.
  std::string get_fpdu() {
    std::string bytes = get(2);
    const size_t length = number_at(bytes, 0, 2);
    bytes += get((length + 5) / 4 * 4 + 2);
    std::string ulpdu = bytes.substr(2, length);
    if (length > 64768 || bytes != fpdu(ulpdu, with_crc)) {
      throw Error("a badly framed FPDU");
    }
    return ulpdu;
  }
  bool silent() {
    settle();
    char byte = 0;
    return recv(socket.get(), &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
  }
  /// Waits for the endpoint to close, and tells whether that was a fault with these words in it.
  bool fails_with(std::string_view words) {
    until([&] { return reason.has_value(); });
    return fault && reason->find(words) != std::string::npos;
  }
  /// The layer, type and code of the Terminate that comes next, or -1.
  int terminate_code() {
    const std::string ulpdu = get_fpdu();
    const bool terminated = ulpdu.starts_with(untagged(op_terminate | last, 0, 2, 1, 0, ""));
    return terminated && fails_with("terminated") ? static_cast<int>(number_at(ulpdu, 18, 2)) : -1;
  }

  void post_receive(std::span<char> memory, uint32_t id = 0) {
    const ReceiveRequest request{id, sge_of(memory)};
    endpoint->post({&request, 1});
  }
  bool post(WorkRequest request, std::span<char> memory) {
    const Sge sge = sge_of(memory);
    request.sges = {&sge, 1};
    return endpoint->post({&request, 1}) == 1;
  }
  /// Posts a Read, and returns the STag of its sink.
  uint32_t begin_read(std::span<char> sink) {
    post({.opcode = Opcode::read, .signalled = true}, sink);
    return static_cast<uint32_t>(number_at(get_fpdu(), 18, 4));
  }
  uint32_t expose(std::string_view memory, RemoteRegion::Access access) {
    return remote_regions.emplace_back(endpoint->expose(bytes_of(memory), access))->rkey();
  }
  void destroy_endpoint() {
    endpoint->detach();
    attached = false;
    endpoint.reset();
  }

  void established() override { is_established = true; }
  void received(uint32_t, uint32_t size) override { sizes.push_back(size); }
  void completed(uint32_t id) override { completions.push_back(id); }
  void closed(std::string why, bool is_fault) override {
    reason = std::move(why);
    fault = is_fault;
  }
  bool allows(const Address&) override {
    ++asked;
    return allowed;
  }
  void requested(std::unique_ptr<Endpoint> made) override { endpoint = std::move(made); }
  void refused(const Address&, std::string_view why) override { refusals.emplace_back(why); }
  void lost(std::string why) override { throw Error(why); }

  StoppedClock clock;
  Loop loop{{.environment = &clock}};
  TransportOptions options;
  std::shared_ptr<Fabric> fabric = make_iwarp_fabric();
  std::unique_ptr<Listener> listener;
  std::unique_ptr<Endpoint> endpoint;
  std::vector<std::unique_ptr<RemoteRegion>> remote_regions;
  Fd socket;
  bool attached = false;
  bool with_crc = false;
  bool allowed = true;
  int segment_size = 0;

  unsigned asked = 0;
  std::vector<std::string> refusals;
  bool is_established = false;
  std::vector<uint32_t> sizes;
  std::vector<uint32_t> completions;
  std::optional<std::string> reason;
  bool fault = false;
};

}  // namespace rdmarpc::xprt::fabric::raw
