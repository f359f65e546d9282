// Writes XDR. Programs include <rdmarpc/xdr.h>.
#pragma once

#include <bit>
#include <cstring>
#include <vector>

#include "rdmarpc/detail/fingerprint.h"
#include "rdmarpc/xdr/types.h"

namespace rdmarpc::xdr {

/// Writes XDR into a fixed space. Past its end nothing is written, ok() turns false, and size()
/// keeps counting, so that it tells how much space the values need.
class Encoder {
 public:
  /// With `pieces`, Bulk data is not copied: the message is appended there as a gather list.
  explicit Encoder(std::span<std::byte> space, std::vector<Piece>* pieces = nullptr)
      : space_(space), pieces_(pieces) {}

  template <class... T>
  void operator()(const T&... values) {
    (put(values), ...);
  }

  /// Rejects a value that has no encoding.
  void fail() { invalid_ = true; }
  bool ok() const { return !invalid_ && size_ <= space_.size(); }
  bool overflowed() const { return size_ > space_.size(); }
  /// Returns how many bytes of the space are used.
  size_t size() const { return size_; }
  std::span<std::byte> space() const { return space_; }

  /// Not part of the API. Tells whether two encoders that wrote the same bytes meant the same
  /// numbers and strings by them. Raw bytes may mean anything.
  bool resembles(const Encoder& other) const {
    return has_raw_ || other.has_raw_ || fingerprint_ == other.fingerprint_;
  }

  /// Ends the gather list.
  void finish() {
    if (pieces_ != nullptr && ok() && size_ > piece_start_) {
      pieces_->push_back({space_.subspan(piece_start_, size_ - piece_start_), false});
      piece_start_ = size_;
    }
  }

 private:
  using Meaning = detail::Fingerprint::Meaning;

  template <class T>
  void put_number(T number) {
    const auto word = std::bit_cast<detail::Word<T>>(number);
    if constexpr (std::is_floating_point_v<T>) {
      fingerprint_.add(Meaning::floating, word);
    } else if constexpr (sizeof(T) == 8) {
      fingerprint_.add(Meaning::hyper, word);
    }
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      fingerprint_.add(Meaning::negative, number < 0 ? word : 0);
    }
    put_word(word);
  }

  template <class W>
  void put_word(W word) {
    if (size_ + sizeof word <= space_.size()) {
      word = detail::big_endian(word);
      std::memcpy(space_.data() + size_, &word, sizeof word);
    }
    size_ += sizeof word;
  }

  void put_length(size_t length, uint32_t max) {
    invalid_ |= length > max;
    put_word(static_cast<uint32_t>(length));
  }

  void put_byte_count(size_t count, uint32_t max) {
    fingerprint_.add(Meaning::length, count);
    put_length(count, max);
  }

  void put_bytes(Bytes bytes) {
    const size_t size = padded(bytes.size());
    if (size != 0 && size <= space_.size() && size_ <= space_.size() - size) {
      std::memset(space_.data() + size_ + size - 4, 0, 4);
      std::memcpy(space_.data() + size_, bytes.data(), bytes.size());
    }
    size_ += size;
  }

  void put_bulk(Bytes bytes) {
    if (pieces_ == nullptr) {
      put_bytes(bytes);
    } else {
      finish();
      pieces_->push_back({bytes, true});
    }
  }

  template <class T>
  void put(const T& value, [[maybe_unused]] uint32_t max = UINT32_MAX) {
    if constexpr (detail::Transcoded<T>) {
      T::transcode(*this, value);
    } else if constexpr (std::same_as<T, bool>) {
      put_word(static_cast<uint32_t>(value));
    } else if constexpr (std::is_enum_v<T>) {
      static_assert(sizeof(T) <= 4, "an XDR enum has 32 bits");
      constexpr bool is_signed = std::is_signed_v<std::underlying_type_t<T>>;
      put_number(static_cast<std::conditional_t<is_signed, int32_t, uint32_t>>(value));
    } else if constexpr (detail::Number<T>) {
      put_number(value);
    } else if constexpr (detail::ByteString<T>) {
      put_byte_count(value.size(), max);
      put_bytes(std::as_bytes(std::span(value)));
    } else if constexpr (std::same_as<T, Opaque>) {
      put_byte_count(value.bytes.size(), max);
      put_bytes(value.bytes);
    } else if constexpr (std::same_as<T, Bulk>) {
      put_byte_count(value.bytes.size(), max);
      put_bulk(value.bytes);
    } else if constexpr (std::same_as<T, NoBulk>) {
      put_bulk({});
    } else if constexpr (std::same_as<T, Raw>) {
      has_raw_ = true;
      put_bytes(value.bytes);
    } else if constexpr (detail::IsBounded<T>) {
      put(value.value, T::max_length);
    } else if constexpr (detail::ByteArray<T>) {
      put_bytes(value);
    } else if constexpr (detail::is_array<T> || detail::is_vector<T>) {
      if constexpr (detail::is_vector<T>) {
        put_length(value.size(), max);
      }
      for (const auto& element : value) {
        put(element);
      }
    } else if constexpr (detail::is_optional<T> || detail::is_pointer<T>) {
      put(static_cast<bool>(value));
      if (value) {
        put(*value);
      }
    } else {
      detail::visit_members(value, *this);
    }
  }

  std::span<std::byte> space_;
  std::vector<Piece>* pieces_;
  size_t size_ = 0;
  size_t piece_start_ = 0;
  bool invalid_ = false;
  bool has_raw_ = false;
  detail::Fingerprint fingerprint_;
};

/// Returns the encoded size of `values`, Bulk data included.
template <class... T>
size_t size_of(const T&... values) {
  Encoder counter({});
  counter(values...);
  return counter.size();
}

}  // namespace rdmarpc::xdr
