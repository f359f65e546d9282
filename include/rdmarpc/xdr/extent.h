// Bounds the size of an encoding by its type. Programs include <rdmarpc/xdr.h>.
#pragma once

#include <algorithm>

#include "rdmarpc/xdr/types.h"

namespace rdmarpc::xdr {

/// The size in bytes of a type's largest encoding, in two parts. `bulk` is the data of its first
/// Bulk, for which a client offers a Write chunk. `stream` is all the rest, which stays in the XDR
/// stream.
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

/// Returns what the type alone tells. Recursive and self-transcoding types count as unbounded.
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

}  // namespace rdmarpc::xdr
