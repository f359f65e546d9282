#include "programs/nlm/call_attempt.h"

#include <poll.h>

#include <random>

#include "rpc/record.h"

namespace rdmarpc::nlm {
namespace {

constexpr size_t max_reply = 4096;
// Linux's own RPC client keeps to this range, which spares most well-known services.
constexpr unsigned first_reserved_port = 665;
constexpr unsigned reserved_ports = IPPORT_RESERVED - first_reserved_port;

bool bind_to(const Fd& socket, const Address& address) {
  return ::bind(socket.get(), address.data(), address.size()) == 0;
}

bool bind_reserved(const Fd& socket, const Address& host) {
  const unsigned start = std::random_device()() % reserved_ports;
  for (unsigned turn = start; turn < start + reserved_ports; ++turn) {
    if (bind_to(socket, host.with_port(
                            static_cast<uint16_t>(first_reserved_port + turn % reserved_ports)))) {
      return true;
    }
    if (errno != EADDRINUSE) {
      break;
    }
  }
  return false;
}

}  // namespace

std::optional<std::vector<std::byte>> first_record(Bytes stream) {
  std::vector<std::byte> record;
  for (rpc::RecordReader reader; reader.read_marks(stream);) {
    if (reader.complete()) {
      return record;
    }
    const size_t size = reader.fragment_left();
    if (size > stream.size()) {
      break;
    }
    record.insert(record.end(), stream.data(), stream.data() + size);
    stream = stream.subspan(size);
    reader.consume(size);
  }
  return std::nullopt;
}

CallAttempt::CallAttempt(const Route& route, std::vector<std::byte> message)
    : on_tcp_(route.on_tcp), message_(std::move(message)) {
  if (!open(route)) {
    state_ = State::failed;
  }
}

bool CallAttempt::open(const Route& route) {
  const int type = on_tcp_ ? SOCK_STREAM : SOCK_DGRAM;
  socket_.reset(::socket(route.to.family(), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // Closed connections would use the few reserved ports up.
  const bool is_bound = socket_ && ((!on_tcp_ && bind_reserved(socket_, route.from)) ||
                                    bind_to(socket_, route.from.with_port(0)));
  return is_bound &&
         (::connect(socket_.get(), route.to.data(), route.to.size()) == 0 || errno == EINPROGRESS);
}

short CallAttempt::events() const { return state_ == State::connecting ? POLLOUT : POLLIN; }

void CallAttempt::step() { state_ == State::connecting ? send() : receive(); }

// A new socket has room for all of a message this small.
void CallAttempt::send() {
  std::vector<std::byte> output = message_;
  if (on_tcp_) {
    const auto mark = rpc::record_mark(message_.size());
    output.insert(output.begin(), mark.begin(), mark.end());
  }
  was_sent_ =
      ::send(socket_.get(), output.data(), output.size(), MSG_NOSIGNAL) == std::ssize(output);
  state_ = was_sent_ ? State::sent : State::failed;
}

void CallAttempt::receive() {
  std::array<std::byte, max_reply> buffer;
  const ssize_t size = ::recv(socket_.get(), buffer.data(), buffer.size() - input_.size(), 0);
  if (size < 0 && errno == EAGAIN) {
    return;
  }
  if (size <= 0) {
    state_ = State::failed;
    return;
  }
  input_.insert(input_.end(), buffer.begin(), buffer.begin() + size);
  if (on_tcp_) {
    std::optional<std::vector<std::byte>> record = first_record(input_);
    if (!record) {
      state_ = input_.size() < max_reply ? State::sent : State::failed;
      return;
    }
    input_ = std::move(*record);
  }
  const bool has_xid =
      input_.size() >= 4 && std::equal(input_.begin(), input_.begin() + 4, message_.begin());
  state_ = has_xid ? State::replied : State::failed;
}

}  // namespace rdmarpc::nlm
