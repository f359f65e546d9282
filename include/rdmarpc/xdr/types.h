// The types that XDR has and C++ lacks. Programs include <rdmarpc/xdr.h>.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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

}  // namespace rdmarpc
