// XDR (RFC 4506) for C++ types.
//
//   int32_t, uint32_t, int64_t, uint64_t, float, double, bool, enums    themselves
//   std::string, std::string_view                                       string<>
//   std::vector<std::byte>, Opaque, Bulk                                opaque<>
//   std::array<std::byte, N>                                            opaque[N]
//   std::vector<T>, std::array<T, N>                                    T<>, T[N]
//   std::optional<T>, std::unique_ptr<T>                                T*
//   List<T>                                                             a linked list of any length
//   Bounded<T, N>                                                       any <> above, as <N>
//   an aggregate of up to 16 such members, with no base class           struct
//
// Any other type, a union for one, lists its own members for both directions:
//
//   static void transcode(auto& stream, auto& self) {
//     stream(self.status);
//     if (self.status == 0) { stream(self.data); }
//   }
//
// Views (std::string_view, Opaque, Bulk, Raw) point into the message that they were decoded from.
// On an iWARP device the sender can still change those bytes, so copy a value before checking it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rdmarpc/detail/fingerprint.h"
#include "rdmarpc/detail/reflect.h"

namespace rdmarpc {

using Bytes = std::span<const std::byte>;

namespace xdr {

struct Void {};

/// A view of a variable-length opaque.
struct Opaque {
  Bytes bytes;
};

/// A view of a variable-length opaque that is eligible for direct placement (RFC 8166 3.4.2).
/// It has the same XDR as Opaque, but RDMA moves it in a chunk of its own.
struct Bulk {
  Bytes bytes;
};

/// Stands for a Bulk result that is missing, and has no XDR. It uses up one Write chunk, for
/// bindings such as NFS's (RFC 8267 6.4.1). Without it the chunk passes to the next result.
struct NoBulk {};

/// Bytes that are XDR already. Decoding takes all that is left.
struct Raw {
  Bytes bytes;
};

/// A string, opaque or array of at most Max elements.
template <class T, uint32_t Max>
struct Bounded {
  static constexpr uint32_t max_length = Max;
  T value;
};

/// One run of an encoded message. A bulk piece is the data of a Bulk: its length word ends the
/// piece before it, and its padding is in no piece.
struct Piece {
  Bytes bytes;
  bool bulk = false;
};

inline constexpr size_t unbounded = SIZE_MAX;

constexpr size_t padded(size_t size) { return (size + 3) & ~size_t{3}; }

}  // namespace xdr

namespace detail {

template <class T>
constexpr T big_endian(T value) {
  if constexpr (std::endian::native == std::endian::big) {
    return value;
  } else if constexpr (sizeof(T) == 4) {
    return __builtin_bswap32(value);
  } else {
    return __builtin_bswap64(value);
  }
}

template <class T>
using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T>
concept Number = std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8);

template <class T>
concept Text = std::same_as<T, std::string> || std::same_as<T, std::string_view>;

template <class T>
concept View = std::same_as<T, xdr::Opaque> || std::same_as<T, xdr::Bulk>;

template <class T, uint32_t Max>
void take_bounded(const xdr::Bounded<T, Max>& value);

template <class T>
concept IsBounded = requires(const T& value) { detail::take_bounded(value); };

template <class T>
concept ByteString = Text<T> || std::same_as<T, std::vector<std::byte>>;

template <class T>
concept ByteArray = is_array<T> && std::same_as<typename T::value_type, std::byte>;

}  // namespace detail

namespace xdr {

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
  /// Bytes of the space used so far.
  size_t size() const { return size_; }
  std::span<std::byte> space() const { return space_; }

  /// Not part of the API. Of two encoders that wrote the same bytes, whether they meant the same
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
  /// As ok(), and no Read chunk is left that held something ineligible.
  bool complete() const { return ok_ && (kind_ == Chunks::write || chunks_.empty()); }
  Bytes rest() const { return rest_; }
  /// The chunks that nothing has taken yet.
  std::span<const Bytes> chunks() const { return chunks_; }

 private:
  template <class T>
  friend struct List;

  // An element of an array or list, or a pointer's target, costs its sizeof however short its XDR
  // is. Together they may cost this much, and so much more for each byte of the message.
  static constexpr size_t base_allowance = size_t{4} << 20;
  static constexpr size_t allowance_per_byte = 32;

  Bytes take(size_t size) {
    if (padded(size) > rest_.size()) {
      fail();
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
      fail();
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
    // That includes a result which came inline past its Write chunk (RFC 8166 6.1).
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
      fail();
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
};

/// A pointer to a node that holds a T and then a pointer to the next node. A chain of
/// std::unique_ptr has the same XDR, but is refused beyond Decoder::max_depth nodes.
template <class T>
struct List {
  std::vector<T> items;

  static void transcode(Encoder& stream, const List& self) {
    for (const T& item : self.items) {
      stream(true, item);
    }
    stream(false);
  }

  static void transcode(Decoder& stream, List& self) {
    self.items.clear();
    for (bool more = false; stream(more) && more && stream.afford(sizeof(T));) {
      // So that a list within its own items counts towards max_depth.
      stream.get_nested(self.items.emplace_back());
    }
  }
};

/// The encoded size of `values`, Bulk data included.
template <class... T>
size_t size_of(const T&... values) {
  Encoder counter({});
  counter(values...);
  return counter.size();
}

/// The largest encoding of a type: the data of its first Bulk, which a client offers a Write chunk
/// for, and all the rest.
struct Extent {
  size_t stream = 0;
  size_t bulk = 0;

  constexpr Extent operator+(Extent other) const {
    const size_t later_bulk = bulk != 0 ? other.bulk : 0;
    return {detail::saturating_sum(stream, detail::saturating_sum(other.stream, later_bulk)),
            std::max(bulk, other.bulk)};
  }
  constexpr Extent operator*(size_t count) const {
    const size_t rest = detail::saturating_product(detail::saturating_sum(stream, bulk), count - 1);
    return count == 0 ? Extent{} : Extent{detail::saturating_sum(stream, rest), bulk};
  }
};

/// What the type alone tells. Recursive and self-transcoding types count as unbounded.
template <class T, size_t Max = unbounded>
constexpr Extent max_extent() {
  constexpr size_t max_bytes = Max == unbounded ? unbounded : padded(Max);
  constexpr Extent word{4, 0};
  if constexpr (detail::Transcoded<T> || std::same_as<T, Raw> || detail::is_pointer<T> ||
                (detail::is_vector<T> && Max == unbounded)) {
    return {unbounded, 0};
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    return {sizeof(detail::Word<T>), 0};
  } else if constexpr (detail::ByteString<T> || detail::View<T>) {
    return word + (std::same_as<T, Bulk> ? Extent{0, max_bytes} : Extent{max_bytes, 0});
  } else if constexpr (detail::IsBounded<T>) {
    return max_extent<decltype(T::value), T::max_length>();
  } else if constexpr (detail::ByteArray<T>) {
    return {padded(std::tuple_size_v<T>), 0};
  } else if constexpr (detail::is_array<T>) {
    return max_extent<typename T::value_type>() * std::tuple_size_v<T>;
  } else if constexpr (detail::is_vector<T> || detail::is_optional<T>) {
    return word + max_extent<typename T::value_type>() * (detail::is_vector<T> ? Max : 1);
  } else {
    return []<class... M>(detail::Types<M...>) {
      return (Extent{} + ... + max_extent<M>());
    }(detail::MemberTypes<T>{});
  }
}

}  // namespace xdr
}  // namespace rdmarpc
