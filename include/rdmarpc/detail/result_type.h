// A Call is untyped, but its procedure's results have a type. This header describes that type, and
// the values that a handler answers with, so that the library can compare them. Not part of the
// API.
#pragma once

#include <typeinfo>
#include <variant>

#include "rdmarpc/detail/numbers.h"
#include "rdmarpc/xdr.h"

namespace rdmarpc::detail {

enum class XdrKind {
  int32,
  uint32,
  int64,
  uint64,
  float32,
  float64,
  boolean,
  opaque,  ///< Of variable length. A string is one too.
  bulk,
  fixed_opaque,
  vector,
  optional,
  structure,   ///< Its parts, `length` times. That covers fixed arrays and void.
  transcoded,  ///< Only the type itself knows what it holds.
  raw,
  end,  ///< This marks the end of the values in a vector or an optional.
};

struct XdrType {
  using Part = const XdrType& (*)();

  XdrKind kind;
  const std::type_info& id;
  bool is_enum = false;
  /// This is the maximum length of a variable-length type, or the exact length of a fixed one.
  size_t length = 1;
  std::span<const Part> parts{};
};

template <class T, uint32_t Max = UINT32_MAX>
const XdrType& xdr_type_of();

template <class... T>
std::span<const XdrType::Part> parts_of(Types<T...> /*types*/) {
  static constexpr std::array<XdrType::Part, sizeof...(T)> parts{&xdr_type_of<T>...};
  return parts;
}

template <class T>
using Target = std::remove_cvref_t<decltype(*std::declval<T>())>;

template <class T, uint32_t Max>
XdrType make_xdr_type() {
  using enum XdrKind;
  const std::type_info& id = typeid(T);
  if constexpr (Transcoded<T> || std::same_as<T, xdr::NoBulk>) {
    return {transcoded, id};
  } else if constexpr (std::same_as<T, xdr::Raw>) {
    return {raw, id};
  } else if constexpr (std::same_as<T, bool>) {
    return {boolean, id};
  } else if constexpr (std::is_enum_v<T>) {
    return {std::is_signed_v<std::underlying_type_t<T>> ? int32 : uint32, id, true};
  } else if constexpr (std::is_floating_point_v<T>) {
    return {sizeof(T) == 4 ? float32 : float64, id};
  } else if constexpr (std::is_signed_v<T>) {
    return {sizeof(T) == 8 ? int64 : int32, id};
  } else if constexpr (std::is_unsigned_v<T>) {
    return {sizeof(T) == 8 ? uint64 : uint32, id};
  } else if constexpr (ByteString<T> || View<T>) {
    return {std::same_as<T, xdr::Bulk> ? bulk : opaque, id, false, Max};
  } else if constexpr (IsBounded<T>) {
    return make_xdr_type<decltype(T::value), T::max_length>();
  } else if constexpr (ByteArray<T>) {
    return {fixed_opaque, id, false, std::tuple_size_v<T>};
  } else if constexpr (is_array<T>) {
    return {structure, id, false, std::tuple_size_v<T>, parts_of(Types<typename T::value_type>{})};
  } else if constexpr (is_vector<T>) {
    return {vector, id, false, Max, parts_of(Types<typename T::value_type>{})};
  } else if constexpr (is_optional<T> || is_pointer<T>) {
    return {optional, id, false, 1, parts_of(Types<Target<T>>{})};
  } else {
    return {structure, id, false, 1, parts_of(MemberTypes<T>{})};
  }
}

template <class T, uint32_t Max>
const XdrType& xdr_type_of() {
  static const XdrType type = make_xdr_type<T, Max>();
  return type;
}

/// A type that only a server uses may be good for encoding alone. `Outer` are the types that hold
/// this one.
template <class T, class... Outer>
constexpr bool is_decodable() {
  if constexpr (!std::is_default_constructible_v<T>) {
    return false;
  } else if constexpr (Transcoded<T>) {
    return requires(xdr::Decoder& stream, T& self) { T::transcode(stream, self); };
  } else if constexpr (std::is_enum_v<T>) {
    return sizeof(T) == 4;
  } else if constexpr ((std::same_as<T, Outer> || ...) || std::is_arithmetic_v<T> ||
                       ByteString<T> || ByteArray<T> || View<T> || std::same_as<T, xdr::Raw>) {
    return true;
  } else if constexpr (is_array<T> || is_vector<T>) {
    return is_decodable<typename T::value_type, T, Outer...>();
  } else if constexpr (is_optional<T> || is_pointer<T>) {
    return is_decodable<Target<T>, T, Outer...>();
  } else {
    return std::is_move_assignable_v<T> && []<class... M>(Types<M...>) {
      return (is_decodable<M, T, Outer...>() && ...);
    }(MemberTypes<T>{});
  }
}

struct ResultType {
  XdrType::Part type;
  /// Decodes a value of this type, and encodes it again. Returns false if that cannot be done.
  bool (*copy)(xdr::Decoder& from, xdr::Encoder& to);
};

template <class R>
bool copy_xdr([[maybe_unused]] xdr::Decoder& from, [[maybe_unused]] xdr::Encoder& to) {
  if constexpr (is_decodable<R>()) {
    const auto value = std::make_unique<R>();
    if (from(*value)) {
      to(*value);
      return true;
    }
  }
  return false;
}

template <class R>
inline constexpr ResultType result_type{&xdr_type_of<R>, &copy_xdr<R>};

/// One of the values that results consist of. A structure is only its members. A vector or an
/// optional comes before its elements, and XdrKind::end after them.
struct XdrValue {
  /// The value of a type that encodes itself.
  struct Object {
    const void* address;
    void (*encode)(xdr::Encoder&, const void*);
  };

  const XdrType* type;
  /// For a vector or an optional, how many elements it has.
  std::variant<int64_t, uint64_t, long double, Bytes, Object> content;
};

inline const XdrType end_of_elements{XdrKind::end, typeid(void)};

template <class T>
void list_values(std::vector<XdrValue>& list, const T& value) {
  const XdrType* const type = &xdr_type_of<T>();
  if constexpr (Transcoded<T> || std::same_as<T, xdr::NoBulk>) {
    const auto encode = [](xdr::Encoder& to, const void* self) {
      to(*static_cast<const T*>(self));
    };
    list.push_back({type, XdrValue::Object{&value, encode}});
  } else if constexpr (std::is_enum_v<T>) {
    list.push_back({type, static_cast<Widest<std::underlying_type_t<T>>>(value)});
  } else if constexpr (std::is_arithmetic_v<T>) {
    list.push_back({type, static_cast<Widest<T>>(value)});
  } else if constexpr (ByteString<T> || ByteArray<T>) {
    list.push_back({type, Bytes(std::as_bytes(std::span(value)))});
  } else if constexpr (View<T> || std::same_as<T, xdr::Raw>) {
    list.push_back({type, value.bytes});
  } else if constexpr (is_array<T>) {
    for (const auto& element : value) {
      list_values(list, element);
    }
  } else if constexpr (is_vector<T>) {
    list.push_back({type, uint64_t{value.size()}});
    for (const auto& element : value) {
      list_values<typename T::value_type>(list, element);
    }
    list.push_back({&end_of_elements, {}});
  } else if constexpr (is_optional<T> || is_pointer<T>) {
    list.push_back({type, uint64_t{value ? 1U : 0U}});
    if (value) {
      list_values(list, *value);
    }
    list.push_back({&end_of_elements, {}});
  } else {
    visit_members(value, [&](const auto&... members) { (list_values(list, members), ...); });
  }
}

template <class... T>
std::vector<XdrValue> values_of(const T&... values) {
  std::vector<XdrValue> list;
  (list_values(list, values), ...);
  return list;
}

}  // namespace rdmarpc::detail
