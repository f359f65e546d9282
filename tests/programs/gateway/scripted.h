// An RPC peer on TCP that does only what the test tells it to, and messages written word by word.
#pragma once

#include <poll.h>

#include "base/fd.h"
#include "programs/gateway/gateway.h"
#include "tests/support/fixture.h"
#include "tests/xprt/rdma/wire.h"

namespace rdmarpc::sim {

constexpr uint32_t nfs = 100003;
constexpr uint32_t op_putfh = 22;
constexpr uint32_t op_read = 25;
constexpr uint32_t op_readlink = 27;

inline Data call_of(uint32_t xid, uint32_t program, uint32_t version, uint32_t procedure,
                    const Data& credential = words({0, 0})) {
  return words({xid, 0, 2, program, version, procedure}) + credential + words({0, 0});
}

inline Data gss_credential(uint32_t service, uint32_t sequence = 1) {
  return words({6}) + opaque(words({1, 0, sequence, service, 0}));
}

/// A COMPOUND4res up to its first result.
inline Data compound_of(uint32_t results) {
  return words({0}) + opaque(pattern(3)) + words({results});
}
inline Data read_result(const Data& data) { return words({op_read, 0, 1}) + opaque(data); }

/// Waits for `condition`. A server that has no thread of its own gets to run in `step`.
using Step = std::function<void()>;
inline void await(const Step& step, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + test::patience;
  while (!condition()) {
    BOOST_REQUIRE(std::chrono::steady_clock::now() < deadline);
    step ? step() : std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

class Stream {
 public:
  Stream(Fd socket, Step step) : socket_(std::move(socket)), step_(std::move(step)) {}

  static Stream to(const Url& url) {
    const Address address = Address::parse(url.host, url.port.value()).value();
    Fd socket(::socket(AF_INET, SOCK_STREAM, 0));
    BOOST_REQUIRE(connect(socket.get(), address.data(), address.size()) == 0);
    return {std::move(socket), {}};
  }

  /// Stops early if the other end has closed.
  void put_bytes(Bytes bytes) {
    await(step_, [&] {
      const ssize_t sent = send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      bytes = bytes.subspan(std::max<ssize_t>(sent, 0));
      return bytes.empty() || (sent < 0 && errno != EAGAIN);
    });
  }

  void put(const Data& record, size_t fragment = SIZE_MAX) {
    Data bytes;
    for (size_t done = 0; done < record.size(); done += std::min(fragment, record.size())) {
      const Data part = slice(record, done, std::min(fragment, record.size() - done));
      const uint32_t last = done + part.size() == record.size() ? 0x80000000 : 0;
      bytes = std::move(bytes) + words({last | static_cast<uint32_t>(part.size())}) + part;
    }
    put_bytes(bytes);
  }

  /// Fewer if the other end has closed.
  Data take_bytes(size_t size) {
    Data bytes(size);
    size_t done = 0;
    await(step_, [&] {
      const ssize_t got = recv(fd(), bytes.data() + done, size - done, MSG_DONTWAIT);
      done += std::max<ssize_t>(got, 0);
      return done == size || got == 0 || (got < 0 && errno != EAGAIN);
    });
    bytes.resize(done);
    return bytes;
  }

  /// The next record, or nothing if the other end has closed.
  Data take() {
    const Data mark = take_bytes(4);
    return mark.size() == 4 ? take_bytes(word_at(mark, 0) & 0x7fffffff) : Data{};
  }

  bool has_input() const {
    pollfd wanted{fd(), POLLIN, 0};
    return poll(&wanted, 1, 0) == 1;
  }
  int fd() const { return socket_.get(); }
  void close() { socket_.reset(); }

 private:
  Fd socket_;
  Step step_;
};

/// It has its port from the start, and refuses connections until listen().
class ScriptedUpstream {
 public:
  ScriptedUpstream() : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)) {
    const Address any = Address::parse("127.0.0.1").value();
    BOOST_REQUIRE(bind(socket_.get(), any.data(), any.size()) == 0);
    sockaddr_storage bound{};
    socklen_t size = sizeof bound;
    getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&bound), &size);
    url = {"tcp", "127.0.0.1", Address(reinterpret_cast<sockaddr*>(&bound)).port(), {}};
  }

  /// With a small window, so that a large call cannot vanish into the kernel.
  void listen() {
    const int window = 64 << 10;
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUF, &window, sizeof window);
    BOOST_REQUIRE(::listen(socket_.get(), 16) == 0);
  }

  Stream accept(const Step& step = {}) {
    Fd accepted;
    await(step, [&] {
      accepted.reset(::accept(socket_.get(), nullptr, nullptr));
      return static_cast<bool>(accepted);
    });
    return {std::move(accepted), step};
  }

  int fd() const { return socket_.get(); }

  Url url;

 private:
  Fd socket_;
};

inline bool mentions(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

}  // namespace rdmarpc::sim
