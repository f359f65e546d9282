#pragma once

#include <atomic>
#include <cstdlib>
#include <memory>
#include <vector>

#include "base/list.h"
#include "rdmarpc/caller.h"
#include "xprt/transport_context.h"

namespace rdmarpc::xprt {

/// Heap memory that grows on demand. It starts zeroed, since a peer may claim to have written
/// bytes that it has not.
class GrowingBuffer {
 public:
  /// Growing loses the contents. Returns an empty span if there is no memory.
  std::span<std::byte> ensure(size_t size) {
    if (size > capacity_) {
      data_.reset(static_cast<std::byte*>(std::calloc(size, 1)));
      capacity_ = data_ ? size : 0;
    }
    return {data_.get(), std::min(size, capacity_)};
  }

  size_t capacity() const { return capacity_; }

 private:
  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };

  std::unique_ptr<std::byte, Free> data_;
  size_t capacity_ = 0;
};

/// A Loan keeps a transport's buffer alive, and stops the transport from reusing it. Any thread may
/// end a Loan.
class Loan {
 public:
  Loan() = default;
  /// `is_lent` shares the ownership of the memory.
  explicit Loan(std::shared_ptr<std::atomic<bool>> is_lent) : is_lent_(std::move(is_lent)) {
    is_lent_->store(true, std::memory_order_relaxed);
  }
  Loan(Loan&&) = default;
  Loan& operator=(Loan&& other) noexcept {
    is_lent_.swap(other.is_lent_);
    return *this;
  }
  ~Loan() {
    if (is_lent_) {
      is_lent_->store(false, std::memory_order_release);
    }
  }

 private:
  std::shared_ptr<std::atomic<bool>> is_lent_;
};

/// One outgoing call. It is the connection's from Connection::call() until complete() or a
/// successful cancel(), and so is the memory that it points to.
struct Request : ListHook<> {
  uint32_t xid = 0;
  std::vector<xdr::Piece> pieces;
  /// This is the size of the whole message, padding included.
  size_t size = 0;
  /// `max_bulk` bounds the data of the reply's first Bulk. `max_reply` bounds the rest of the
  /// reply, including its RPC header.
  size_t max_bulk = 0;
  size_t max_reply = 0;
  /// The caller expects no reply. A stream ends the call once it is written, with no `reply`.
  bool one_way = false;

  /// The transport sets this while the call is in flight.
  TransportContext* context = nullptr;
  GrowingBuffer long_call_buffer;
  GrowingBuffer bulk_buffer;
  GrowingBuffer reply_buffer;
  /// A transport may lend memory of its own in place of `bulk_buffer` and `reply_buffer`.
  Loan bulk_loan;
  Loan reply_loan;

  /// The RPC reply, and what came in its Write chunks. They view the buffers above.
  Bytes reply;
  std::vector<Bytes> write_chunks;

  /// `status` is ok if there is a reply, whatever that says.
  virtual void complete(Status status) = 0;

 protected:
  ~Request() = default;
};

inline size_t message_size(std::span<const xdr::Piece> pieces) {
  size_t size = 0;
  for (const xdr::Piece& piece : pieces) {
    size += piece.bulk ? xdr::padded(piece.bytes.size()) : piece.bytes.size();
  }
  return size;
}

/// Copies a piece, with its padding if it is bulk, and returns the end.
inline std::byte* copy_piece(const xdr::Piece& piece, std::byte* out) {
  const size_t size = piece.bytes.size();
  out = std::copy_n(piece.bytes.data(), size, out);
  return std::fill_n(out, piece.bulk ? xdr::padded(size) - size : 0, std::byte{0});
}

}  // namespace rdmarpc::xprt
