#include "xprt/tcp/input.h"

#include <sys/socket.h>

#include <utility>

namespace rdmarpc::xprt::tcp {

// The buffer holds many small records at a time, and leaves little to copy of a large one.
constexpr size_t buffer_size = size_t{16} << 10;

Input::Received Input::receive(int socket) {
  if (!buffer_) {
    buffer_ = std::make_unique_for_overwrite<std::byte[]>(buffer_size);
  }
  const size_t direct = target_ != nullptr ? reader_.fragment_left() : 0;
  ssize_t size = 0;
  if (direct == 0) {
    size = recv(socket, buffer_.get(), buffer_size, 0);
  } else {
    std::array parts{iovec{target_ + filled_, direct}, iovec{buffer_.get(), buffer_size}};
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    size = recvmsg(socket, &message, 0);
  }
  const size_t total = std::max<ssize_t>(size, 0);
  const size_t placed = std::min(total, direct);
  reader_.consume(placed);
  filled_ += placed;
  unparsed_ = {buffer_.get(), total - placed};
  return {size, total == direct + buffer_size};
}

Input::Event Input::parse() {
  for (;;) {
    const bool has_marks = reader_.read_marks(unparsed_);
    if (reader_.size() > max_record_) {
      return Event::record_too_long;
    }
    if (reader_.size() > room_) {
      target_ = nullptr;
    }
    if (!has_marks) {
      return Event::need_more;
    }
    if (!placed_ && (filled_ == head_size_ || reader_.complete())) {
      return Event::record_started;
    }
    if (reader_.complete()) {
      return Event::record_complete;
    }
    if (unparsed_.empty()) {
      return Event::need_more;
    }
    size_t size = std::min(unparsed_.size(), reader_.fragment_left());
    if (!placed_) {
      size = std::min(size, head_size_ - filled_);
      std::copy_n(unparsed_.data(), size, head_.data() + filled_);
    } else if (target_ != nullptr) {
      std::copy_n(unparsed_.data(), size, target_ + filled_);
    }
    unparsed_ = unparsed_.subspan(size);
    reader_.consume(size);
    filled_ += size;
  }
}

void Input::place(std::span<std::byte> space) {
  discard();
  if (reader_.size() <= space.size()) {
    std::ranges::copy(head(), space.data());
    target_ = space.data();
    room_ = space.size();
  }
}

void Input::discard() {
  placed_ = true;
  target_ = nullptr;
}

size_t Input::free_buffer() {
  return unparsed_.empty() && std::exchange(buffer_, nullptr) ? buffer_size : 0;
}

void Input::next_record() {
  reader_.next_record();
  head_size_ = rpc::call_head_size;
  placed_ = false;
  target_ = nullptr;
  filled_ = 0;
}

}  // namespace rdmarpc::xprt::tcp
