// Record marking (RFC 5531 section 11).
#pragma once

#include <array>

#include "rdmarpc/xdr.h"

namespace rdmarpc::rpc {

inline constexpr uint32_t last_fragment = 0x80000000;

/// Returns the mark of a record sent as one fragment.
inline std::array<std::byte, 4> record_mark(size_t size) {
  std::array<std::byte, 4> mark{};
  xdr::Encoder encoder(mark);
  encoder(last_fragment | static_cast<uint32_t>(size));
  return mark;
}

/// A RecordReader keeps the position in a stream of records. It reads only the marks, so its user
/// can receive the data anywhere.
class RecordReader {
 public:
  /// Takes marks from `input` until data is due or the record is complete. Returns false if the
  /// input ends first.
  bool read_marks(Bytes& input) {
    while (fragment_left_ == 0 && !last_) {
      if (input.empty()) {
        return false;
      }
      started_ = true;
      mark_ = mark_ << 8 | std::to_integer<uint32_t>(input.front());
      input = input.subspan(1);
      if (++mark_bytes_ % 4 == 0) {
        last_ = (mark_ & last_fragment) != 0;
        fragment_left_ = mark_ & ~last_fragment;
        size_ += fragment_left_;
      }
    }
    return true;
  }

  /// Returns how many data bytes come before the next mark.
  size_t fragment_left() const { return fragment_left_; }
  void consume(size_t size) { fragment_left_ -= size; }

  /// Returns the size of the fragments seen so far, which is the record's once size_is_final().
  uint64_t size() const { return size_; }
  bool size_is_final() const { return last_; }

  bool started() const { return started_; }
  bool complete() const { return last_ && fragment_left_ == 0; }
  void next_record() { *this = {}; }

 private:
  uint64_t size_ = 0;
  size_t fragment_left_ = 0;
  uint32_t mark_ = 0;
  uint8_t mark_bytes_ = 0;
  bool last_ = false;
  bool started_ = false;
};

}  // namespace rdmarpc::rpc
