// A TCP relay on loopback that can fail as a network path does. It carries tcp:// and rdma+tcp://.
#pragma once

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "rdmarpc/address.h"
#include "rdmarpc/error.h"

namespace rdmarpc::test {

class Relay {
 public:
  enum class Direction { to_server, to_client, both };

  explicit Relay(const std::string& server_url)
      : url_(Url::parse(server_url)), server_(*Address::parse(url_.host, *url_.port)) {
    sockaddr_storage bound{};
    socklen_t size = sizeof bound;
    if (bind(listener_.get(), server_.with_port(0).data(), server_.size()) != 0 ||
        listen(listener_.get(), 64) != 0 ||
        getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
      throw Error("the relay cannot listen");
    }
    url_.port = Address(reinterpret_cast<sockaddr*>(&bound)).port();
    thread_ = std::thread([this] { run(); });
  }

  ~Relay() {
    change([&] { stopping_ = true; });
    thread_.join();
  }

  std::string url() const { return url_.to_string(); }

  /// Resets every connection. New ones work.
  void reset() {
    change([&] { resetting_ = true; });
  }

  /// Silently holds back bytes and closes, on new connections too.
  void hold(Direction direction = Direction::both) {
    change([&] { held_ = {direction != Direction::to_client, direction != Direction::to_server}; });
  }

  /// Delivers what was held back, however late.
  void release() {
    change([&] { held_ = {}; });
  }

  /// Ends a hold as if what it held back had been lost.
  void heal() {
    change([&] {
      held_ = {};
      resetting_ = true;
    });
  }

 private:
  /// Index 0 is the client's socket, and the bytes that come from it.
  struct Pipe {
    std::array<Fd, 2> sockets;
    std::array<std::vector<char>, 2> pending;
    std::array<bool, 2> ended{};
  };

  template <class Change>
  void change(Change apply) {
    eventfd_write(wake_.get(), 1);
    const std::lock_guard lock(mutex_);
    apply();
    eventfd_write(wake_.get(), 1);
  }

  static void configure(const Fd& socket) {
    const int on = 1;
    setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  void accept_one() {
    Pipe pipe{{Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
               Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))}};
    if (pipe.sockets[0] && connect(pipe.sockets[1].get(), server_.data(), server_.size()) == 0) {
      std::ranges::for_each(pipe.sockets, configure);
      pipes_.push_back(std::move(pipe));
    }
  }

  // Returns false once all that `from` sent before it closed has been passed on.
  bool move_bytes(Pipe& pipe, size_t from) {
    std::vector<char>& pending = pipe.pending[from];
    std::array<char, 65536> buffer;
    const ssize_t got = recv(pipe.sockets[from].get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    pipe.ended[from] |= got == 0 || (got < 0 && errno != EAGAIN);
    pending.insert(pending.end(), buffer.data(), buffer.data() + std::max<ssize_t>(got, 0));
    if (held_[from]) {
      return true;
    }
    if (!pending.empty()) {
      const ssize_t sent = send(pipe.sockets[1 - from].get(), pending.data(), pending.size(),
                                MSG_DONTWAIT | MSG_NOSIGNAL);
      const bool gone = sent < 0 && errno != EAGAIN;
      pending.erase(pending.begin(),
                    gone ? pending.end() : pending.begin() + std::max<ssize_t>(sent, 0));
    }
    // The other way may still hold bytes that are to arrive late.
    return !pipe.ended[from] || !pending.empty() ||
           (held_[1 - from] && !pipe.pending[1 - from].empty());
  }

  void run() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      std::vector<pollfd> watched{{wake_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
      for (const Pipe& pipe : pipes_) {
        for (const size_t side : {0, 1}) {
          const bool has_output = !held_[1 - side] && !pipe.pending[1 - side].empty();
          const auto events = short((pipe.ended[side] ? 0 : POLLIN) | (has_output ? POLLOUT : 0));
          watched.push_back({events != 0 ? pipe.sockets[side].get() : -1, events, 0});
        }
      }
      lock.unlock();
      poll(watched.data(), watched.size(), -1);
      lock.lock();
      eventfd_t count = 0;
      eventfd_read(wake_.get(), &count);
      if (std::exchange(resetting_, false)) {
        const linger at_once{1, 0};
        for (const Pipe& pipe : pipes_) {
          setsockopt(pipe.sockets[0].get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
        }
        pipes_.clear();
      }
      if (watched[1].revents != 0) {
        accept_one();
      }
      pipes_.remove_if([&](Pipe& pipe) { return !move_bytes(pipe, 0) || !move_bytes(pipe, 1); });
    }
  }

  Url url_;
  Address server_;
  Fd listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  Fd wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex_;
  std::list<Pipe> pipes_;
  std::array<bool, 2> held_{};
  bool resetting_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace rdmarpc::test
