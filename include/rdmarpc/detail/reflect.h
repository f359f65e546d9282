// What xdr.h needs to know about C++ types. Not part of the API.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace rdmarpc::xdr {
class Decoder;
class Encoder;
}  // namespace rdmarpc::xdr

namespace rdmarpc::detail {

template <class T>
inline constexpr bool is_array = false;
template <class T, size_t N>
inline constexpr bool is_array<std::array<T, N>> = true;

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

template <class T>
struct Unwrapped : std::type_identity<T> {};
template <class T>
struct Unwrapped<std::optional<T>> : std::type_identity<T> {};

/// What an optional holds, or else the type itself.
template <class T>
using Contained = typename Unwrapped<T>::type;

template <class T>
inline constexpr bool is_pointer = false;
template <class T>
inline constexpr bool is_pointer<std::unique_ptr<T>> = true;

/// Either direction counts, or a type that is only ever decoded would be taken for a plain struct.
template <class T>
concept Transcoded = requires(xdr::Encoder& stream, const T& self) {
  T::transcode(stream, self);
} || requires(xdr::Decoder& stream, T& self) { T::transcode(stream, self); };

template <class T>
T& fill(std::optional<T>& slot) {
  return slot.emplace();
}

template <class T>
T& fill(std::unique_ptr<T>& slot) {
  return *(slot = std::make_unique<T>());
}

constexpr size_t saturating_sum(size_t a, size_t b) { return a > SIZE_MAX - b ? SIZE_MAX : a + b; }

constexpr size_t saturating_product(size_t a, size_t b) {
  return b != 0 && a > SIZE_MAX / b ? SIZE_MAX : a * b;
}

struct AnyMember {
  // Never called, but clang wants a body when T is local to one file.
  template <class T>
  operator T() const {
    __builtin_unreachable();
  }
};

template <class T, class... Members>
constexpr size_t count_members() {
  if constexpr (requires { T{Members{}..., AnyMember{}}; }) {
    return count_members<T, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

/// Calls `visitor` once, with all members of an aggregate.
template <class T, class Visitor>
auto visit_members([[maybe_unused]] T& value, Visitor&& visitor) {
  static_assert(std::is_aggregate_v<T> && std::is_class_v<T>,
                "this type has no XDR form: see the list in <rdmarpc/xdr.h>");
  constexpr size_t count = count_members<std::remove_const_t<T>>();
  static_assert(count <= 16, "give a struct of more than 16 members a transcode() function");
  if constexpr (count == 0) {
    return visitor();
  } else if constexpr (count == 1) {
    auto& [a] = value;
    return visitor(a);
  } else if constexpr (count == 2) {
    auto& [a, b] = value;
    return visitor(a, b);
  } else if constexpr (count == 3) {
    auto& [a, b, c] = value;
    return visitor(a, b, c);
  } else if constexpr (count == 4) {
    auto& [a, b, c, d] = value;
    return visitor(a, b, c, d);
  } else if constexpr (count == 5) {
    auto& [a, b, c, d, e] = value;
    return visitor(a, b, c, d, e);
  } else if constexpr (count == 6) {
    auto& [a, b, c, d, e, f] = value;
    return visitor(a, b, c, d, e, f);
  } else if constexpr (count == 7) {
    auto& [a, b, c, d, e, f, g] = value;
    return visitor(a, b, c, d, e, f, g);
  } else if constexpr (count == 8) {
    auto& [a, b, c, d, e, f, g, h] = value;
    return visitor(a, b, c, d, e, f, g, h);
  } else if constexpr (count == 9) {
    auto& [a, b, c, d, e, f, g, h, i] = value;
    return visitor(a, b, c, d, e, f, g, h, i);
  } else if constexpr (count == 10) {
    auto& [a, b, c, d, e, f, g, h, i, j] = value;
    return visitor(a, b, c, d, e, f, g, h, i, j);
  } else if constexpr (count == 11) {
    auto& [a, b, c, d, e, f, g, h, i, j, k] = value;
    return visitor(a, b, c, d, e, f, g, h, i, j, k);
  } else if constexpr (count == 12) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l] = value;
    return visitor(a, b, c, d, e, f, g, h, i, j, k, l);
  } else if constexpr (count == 13) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = value;
    return visitor(a, b, c, d, e, f, g, h, i, j, k, l, m);
  } else if constexpr (count == 14) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = value;
    return visitor(a, b, c, d, e, f, g, h, i, j, k, l, m, n);
  } else if constexpr (count == 15) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = value;
    return visitor(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o);
  } else if constexpr (count == 16) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = value;
    return visitor(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p);
  }
}

template <class... T>
struct Types {};

struct CollectTypes {
  template <class... T>
  Types<T...> operator()(const T&... /*members*/) const {
    return {};
  }
};

template <class T>
using MemberTypes = decltype(visit_members(std::declval<T&>(), CollectTypes{}));

}  // namespace rdmarpc::detail
