#pragma once

#include <memory>
#include <ranges>
#include <span>
#include <utility>

#include "rdmarpc/callback.h"
#include "rdmarpc/xdr.h"

namespace rdmarpc {

/// Bytes of a program's own, and their owner. The bytes must not change until the owner is
/// released, which destroying the Buffer does.
class Buffer {
 public:
  Buffer() = default;
  /// `release` runs once, and must neither block nor throw.
  Buffer(Bytes bytes, Callback<void()> release) : bytes_(bytes), release_(std::move(release)) {}
  /// Shares all of a vector, a string or the like.
  template <std::ranges::contiguous_range Container>
  explicit Buffer(std::shared_ptr<Container> container)
      : bytes_(std::as_bytes(std::span(*container))), release_([kept = std::move(container)] {}) {}

  Buffer(Buffer&& other) noexcept
      : bytes_(std::exchange(other.bytes_, {})), release_(std::move(other.release_)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    const Buffer old(std::move(*this));
    bytes_ = std::exchange(other.bytes_, {});
    release_ = std::move(other.release_);
    return *this;
  }
  ~Buffer() {
    if (release_) {
      release_();
    }
  }

  Bytes bytes() const { return bytes_; }

 private:
  Bytes bytes_;
  Callback<void()> release_;
};

}  // namespace rdmarpc
