// Output queues the records that a TCP connection has yet to write. They are gathered, never
// copied, so a record's pieces must stay as they are until take_written() returns it.
#pragma once

#include <sys/uio.h>

#include <array>
#include <vector>

#include "base/list.h"
#include "xprt/file_pages.h"

namespace rdmarpc::xprt::tcp {

struct Record : ListHook<> {
  size_t unwritten_size() const;
  bool is_pages(size_t part) const { return pages != nullptr && part == pages_part; }
  /// This copies what is unwritten to `copy`, which has that size. The record is then written from
  /// there, so its pieces are free.
  void move_unwritten_to(std::span<std::byte> copy);

  std::array<std::byte, 4> mark{};
  std::vector<iovec> parts;
  size_t next_part = 0;
  /// If `pages` is not null, it is sent in place of the part at index `pages_part`.
  const FilePages* pages = nullptr;
  size_t pages_part = 0;
  bool started = false;
};

class Output {
 public:
  /// This returns the record's size.
  size_t push(Record& record, std::span<const xdr::Piece> pieces, const FilePages* pages = nullptr);
  /// This writes what the socket takes. It returns the bytes written, or -1 with errno set.
  ssize_t write(int socket);

  bool empty() const { return queue_.empty(); }
  size_t size() const { return queue_.size(); }
  Record* take_written() { return written_.empty() ? nullptr : &take_front(written_); }

 private:
  /// These two make one system call, and note in `size` how many bytes they offered.
  ssize_t send_memory(int socket, size_t& size);
  ssize_t send_pages(int socket, size_t& size);
  void consume(size_t size);

  List<Record> queue_;
  List<Record> written_;
};

}  // namespace rdmarpc::xprt::tcp
