// Reads XDR. Programs include <rdmarpc/xdr.h>.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "rdmarpc/xdr/types.h"

namespace rdmarpc::xdr {

/// Reads XDR. After the first error nothing more is read and ok() is false. It allocates in
/// proportion to the bytes present, never to a length that is merely claimed.
class Decoder {
 public:
  /// Where RDMA put a message's Bulk data.
  enum class Chunks {
    read,   ///< Within the message. Each chunk must turn out to be exactly one Bulk.
    write,  ///< Outside the message, one chunk for each Bulk or NoBulk in order.
  };

  /// Pointers and arrays may nest this deep, which bounds the stack.
  static constexpr unsigned max_depth = 1024;

  explicit Decoder(Bytes message, std::span<const Bytes> chunks = {}, Chunks kind = Chunks::read)
      : rest_(message),
        chunks_(chunks),
        allowance_(base_allowance + message.size() * allowance_per_byte),
        kind_(kind) {}

  template <class... T>
  bool operator()(T&&... values) {
    (get(values), ...);
    return ok_;
  }

  /// Rejects a value that was read but is not legal.
  void fail() {
    ok_ = false;
    rest_ = {};
  }
  bool ok() const { return ok_; }
  /// Tells whether the first error was that the message ended too soon.
  bool is_cut_short() const { return is_cut_short_; }
  /// Tells whether ok() is true and every Read chunk was decoded as a Bulk. Any other Read chunk
  /// held data that is not eligible for direct placement.
  bool complete() const { return ok_ && (kind_ == Chunks::write || chunks_.empty()); }
  Bytes rest() const { return rest_; }
  /// Returns the chunks that nothing has taken yet.
  std::span<const Bytes> chunks() const { return chunks_; }

 private:
  template <class T>
  friend struct List;

  // An element of an array or list, or a pointer's target, costs its sizeof however short its XDR
  // is. Together they may cost base_allowance, plus allowance_per_byte for each byte of the
  // message.
  static constexpr size_t base_allowance = size_t{4} << 20;
  static constexpr size_t allowance_per_byte = 32;

  void run_out() {
    is_cut_short_ |= ok_;
    fail();
  }

  Bytes take(size_t size) {
    if (padded(size) > rest_.size()) {
      run_out();
      return {};
    }
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(padded(size));
    return taken;
  }

  template <class W = uint32_t>
  W take_word() {
    W word = 0;
    if (rest_.size() < sizeof word) {
      run_out();
    } else {
      std::memcpy(&word, rest_.data(), sizeof word);
      rest_ = rest_.subspan(sizeof word);
      // Keeps the compiler from reading the message again in place of this copy.
      __asm__("" : "+r"(word));
    }
    return detail::big_endian(word);
  }

  uint32_t take_length(uint32_t max) {
    const uint32_t length = take_word();
    if (length > max) {
      fail();
      return 0;
    }
    return length;
  }

  Bytes take_chunk() {
    const Bytes chunk = chunks_.front();
    chunks_ = chunks_.subspan(1);
    return chunk;
  }

  Bytes take_bulk(uint32_t length) {
    const bool outside = kind_ == Chunks::write;
    if (chunks_.empty() || (!outside && (length == 0 || chunks_[0].data() != rest_.data()))) {
      return take(length);
    }
    const Bytes chunk = take_chunk();
    // This also rejects a result that was sent inline instead of in its Write chunk (RFC 8166 6.1).
    if (chunk.size() < length || chunk.size() > padded(length)) {
      fail();
      return {};
    }
    return outside ? chunk.first(length) : take(length);
  }

  bool afford(size_t bytes) {
    if (bytes > allowance_) {
      fail();
    } else {
      allowance_ -= bytes;
    }
    return ok_;
  }

  template <class T>
  void get_nested(T& value) {
    if (++depth_ > max_depth) {
      fail();
    } else {
      get(value);
    }
    --depth_;
  }

  template <class T>
  void get_vector(std::vector<T>& values, uint32_t max) {
    const uint32_t count = take_length(max);
    if (count > rest_.size() / 4) {
      run_out();
    }
    values.clear();
    for (uint32_t i = 0; i < count && afford(sizeof(T)); ++i) {
      T element{};
      get_nested(element);
      values.push_back(std::move(element));
    }
  }

  template <class T>
  void get(T& value, [[maybe_unused]] uint32_t max = UINT32_MAX) {
    if constexpr (detail::Transcoded<T>) {
      T::transcode(*this, value);
    } else if constexpr (std::same_as<T, bool>) {
      value = take_length(1) != 0;
    } else if constexpr (std::is_enum_v<T>) {
      static_assert(sizeof(T) == 4, "an XDR enum has 32 bits");
      value = static_cast<T>(take_word());
    } else if constexpr (detail::Number<T>) {
      value = std::bit_cast<T>(take_word<detail::Word<T>>());
    } else if constexpr (detail::ByteString<T>) {
      const Bytes bytes = take(take_length(max));
      const auto* first = reinterpret_cast<const typename T::value_type*>(bytes.data());
      value = T(first, first + bytes.size());
    } else if constexpr (std::same_as<T, Opaque>) {
      value.bytes = take(take_length(max));
    } else if constexpr (std::same_as<T, Bulk>) {
      value.bytes = take_bulk(take_length(max));
    } else if constexpr (std::same_as<std::remove_const_t<T>, NoBulk>) {
      if (kind_ == Chunks::write && !chunks_.empty()) {
        take_chunk();
      }
    } else if constexpr (std::same_as<T, Raw>) {
      value.bytes = std::exchange(rest_, {});
    } else if constexpr (detail::IsBounded<T>) {
      get(value.value, T::max_length);
    } else if constexpr (detail::ByteArray<T>) {
      std::ranges::copy(take(value.size()), value.begin());
    } else if constexpr (detail::is_array<T>) {
      for (auto& element : value) {
        get(element);
      }
    } else if constexpr (detail::is_vector<T>) {
      get_vector(value, max);
    } else if constexpr (detail::is_optional<T> || detail::is_pointer<T>) {
      value.reset();
      if (take_length(1) != 0 && afford(detail::is_pointer<T> ? sizeof *value : 0)) {
        get_nested(detail::fill(value));
      }
    } else {
      detail::visit_members(value, *this);
    }
  }

  Bytes rest_;
  std::span<const Bytes> chunks_;
  size_t allowance_;
  Chunks kind_;
  unsigned depth_ = 0;
  bool ok_ = true;
  bool is_cut_short_ = false;
};

}  // namespace rdmarpc::xdr
