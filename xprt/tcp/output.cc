#include "xprt/tcp/output.h"

#include <sys/socket.h>

#include <cerrno>

#include "rpc/record.h"

namespace rdmarpc::xprt::tcp {
namespace {

constexpr size_t max_parts = 256;
constexpr std::array<std::byte, 4> zeros{};

}  // namespace

size_t Record::unwritten_size() const {
  size_t size = 0;
  for (const iovec& part : std::span(parts).subspan(next_part)) {
    size += part.iov_len;
  }
  return size;
}

void Record::move_unwritten_to(std::span<std::byte> copy) {
  std::byte* out = copy.data();
  for (const iovec& part : std::span(parts).subspan(next_part)) {
    out = std::copy_n(static_cast<const std::byte*>(part.iov_base), part.iov_len, out);
  }
  parts.assign(1, {copy.data(), copy.size()});
  next_part = 0;
}

size_t Output::push(Record& record, std::span<const xdr::Piece> pieces, const FilePages* pages) {
  size_t total = 0;
  const auto add = [&](const std::byte* data, size_t size) {
    if (size != 0) {
      record.parts.push_back({const_cast<std::byte*>(data), size});
      total += size;
    }
  };
  record.parts.assign(1, {record.mark.data(), record.mark.size()});
  record.next_part = 0;
  record.started = false;
  record.pages = nullptr;
  for (const xdr::Piece& piece : pieces) {
    if (pages != nullptr && pages->replaces(piece.bytes)) {
      record.pages = pages;
      record.pages_part = record.parts.size();
    }
    const size_t size = piece.bytes.size();
    add(piece.bytes.data(), size);
    add(zeros.data(), piece.bulk ? xdr::padded(size) - size : 0);
  }
  record.mark = rpc::record_mark(total);
  queue_.push_back(record);
  return total;
}

ssize_t Output::send_memory(int socket, size_t& size) {
  std::array<iovec, max_parts> parts;
  msghdr message{.msg_iov = parts.data()};
  for (const Record& record : queue_) {
    for (size_t i = record.next_part; i < record.parts.size(); ++i) {
      if (record.is_pages(i) || message.msg_iovlen == max_parts) {
        return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_MORE);
      }
      parts[message.msg_iovlen++] = record.parts[i];
      size += record.parts[i].iov_len;
    }
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t Output::send_pages(int socket, size_t& size) {
  const Record& record = queue_.front();
  size = record.parts[record.next_part].iov_len;
  const bool has_more = record.next_part + 1 < record.parts.size() || &record != &queue_.back();
  return record.pages->send(socket, size, has_more);
}

ssize_t Output::write(int socket) {
  ssize_t total = 0;
  while (!queue_.empty()) {
    size_t size = 0;
    const ssize_t written = queue_.front().is_pages(queue_.front().next_part)
                                ? send_pages(socket, size)
                                : send_memory(socket, size);
    if (written < 0) {
      return errno == EAGAIN || errno == EINTR ? total : -1;
    }
    consume(written);
    total += written;
    if (static_cast<size_t>(written) < size) {
      break;
    }
  }
  return total;
}

void Output::consume(size_t size) {
  while (size != 0) {
    Record& record = queue_.front();
    iovec& part = record.parts[record.next_part];
    const size_t taken = std::min(size, part.iov_len);
    part = {static_cast<std::byte*>(part.iov_base) + taken, part.iov_len - taken};
    size -= taken;
    record.started = true;
    if (part.iov_len == 0 && ++record.next_part == record.parts.size()) {
      written_.push_back(take_front(queue_));
    }
  }
}

}  // namespace rdmarpc::xprt::tcp
