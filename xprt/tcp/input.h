// Input reads records from a socket. The first bytes of each are held back until the user has said
// where it goes. After that, whatever was not read ahead is received straight into that place.
#pragma once

#include <array>
#include <memory>

#include "rpc/message.h"
#include "rpc/record.h"

namespace rdmarpc::xprt::tcp {

class Input {
 public:
  enum class Event {
    need_more,
    /// This event repeats until place() or discard().
    record_started,
    /// This event repeats until next_record().
    record_complete,
    record_too_long,
  };

  struct Received {
    /// This is what recv() returned.
    ssize_t size;
    /// The socket may hold more.
    bool filled;
  };

  explicit Input(size_t max_record) : max_record_(max_record) {}

  /// This may be called only after Event::need_more.
  Received receive(int socket);
  Event parse();

  /// The head reaches up to a call's procedure number, unless the record is shorter.
  Bytes head() const { return {head_.data(), std::min(filled_, head_size_)}; }
  /// Asks for enough to hold a call's credentials and first arguments. If that is more than head()
  /// has, it returns true, and the record starts again later.
  bool lengthen_head() { return std::exchange(head_size_, head_.size()) != head_.size(); }
  /// This returns the record's size, or the limit if more fragments are to come.
  size_t size_bound() const { return reader_.size_is_final() ? reader_.size() : max_record_; }
  /// `target` holds size_bound() bytes.
  void place(std::byte* target) { place({target, size_bound()}); }
  /// A record that turns out longer than `space` is discarded.
  void place(std::span<std::byte> space);
  void discard();
  bool is_discarding() const { return placed_ && target_ == nullptr; }

  Bytes record() const { return {target_, filled_}; }
  void next_record();
  /// Frees the buffer until the next receive(), unless it holds input. Returns the bytes freed.
  size_t free_buffer();
  bool in_record() const { return reader_.started(); }

 private:
  const size_t max_record_;
  std::unique_ptr<std::byte[]> buffer_;
  Bytes unparsed_;
  rpc::RecordReader reader_;
  std::array<std::byte, 1024> head_{};
  size_t head_size_ = rpc::call_head_size;
  bool placed_ = false;
  std::byte* target_ = nullptr;
  size_t room_ = 0;
  size_t filled_ = 0;
};

}  // namespace rdmarpc::xprt::tcp
