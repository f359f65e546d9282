#include "tests/interop/recorder.h"

#include <poll.h>

#include <future>

#include "xprt/net/socket.h"

namespace rdmarpc::interop {
namespace {

constexpr int patience_ms = 30'000;
constexpr size_t max_segment = 32'768;

void await(std::span<pollfd> sockets) {
  if (poll(sockets.data(), sockets.size(), patience_ms) <= 0) {
    throw Error("the relay waited in vain");
  }
}

void send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    pollfd room{socket, POLLOUT, 0};
    await({&room, 1});
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) {
      throw Error("the relay lost a connection");
    }
    bytes.remove_prefix(sent);
  }
}

std::vector<Segment> relay(const Fd& client, const Fd& server) {
  std::vector<Segment> segments;
  while (true) {
    pollfd ends[] = {{client.get(), POLLIN, 0}, {server.get(), POLLIN, 0}};
    await(ends);
    const bool from_client = ends[0].revents != 0;
    std::string bytes(max_segment, 0);
    const ssize_t size = recv((from_client ? client : server).get(), bytes.data(), bytes.size(), 0);
    if (size <= 0) {
      return segments;
    }
    bytes.resize(size);
    send_all((from_client ? server : client).get(), bytes);
    segments.push_back({from_client, std::move(bytes)});
  }
}

}  // namespace

std::vector<Segment> record(const Address& server,
                            const std::function<void(const Address&)>& client) {
  Loop loop;
  Fd accepted;
  const xprt::SocketListener listener(
      loop, server.with_port(0), 1, {},
      [&](Fd socket, const Address&) { accepted = std::move(socket); });
  std::future<void> done = std::async(std::launch::async, client, listener.address());
  loop.run_once(std::chrono::milliseconds(patience_ms));
  std::vector<Segment> segments = relay(accepted, xprt::connect_socket(server, {}, {}));
  accepted.reset();
  done.get();
  return segments;
}

}  // namespace rdmarpc::interop
