// Conversions between numbers that keep their value. Not part of the API.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "rdmarpc/detail/reflect.h"

namespace rdmarpc::detail {

/// C++ converts a From to a To implicitly, whatever becomes of its value. Either number may be in
/// an optional. Conversion to bool is left out, since it is a test for zero.
template <class From, class To>
concept OtherNumber =
    std::is_arithmetic_v<Contained<From>> && std::is_arithmetic_v<Contained<To>> &&
    std::convertible_to<From, To> && !std::same_as<Contained<To>, bool> &&
    !std::same_as<Contained<From>, Contained<To>>;

/// The widest type of a number's kind.
template <class T>
using Widest = std::conditional_t<std::is_floating_point_v<T>, long double,
                                  std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

/// Returns nothing if a To cannot hold the value. Only a floating-point number may be rounded, and
/// only to another one.
template <class To, class From>
std::optional<To> convert_number(From number) {
  using Limits = std::numeric_limits<To>;
  const Widest<From> wide = number;
  bool fits = false;
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
    fits = std::cmp_greater_equal(wide, Widest<To>{Limits::min()}) &&
           std::cmp_less_equal(wide, Widest<To>{Limits::max()});
  } else if constexpr (std::is_integral_v<From>) {
    fits = convert_number<Widest<From>>(static_cast<To>(wide)) == wide;
  } else if constexpr (std::is_integral_v<To>) {
    // Unlike the maximum, the power of two above it is exact in every floating-point type.
    constexpr auto half = static_cast<long double>(uint64_t{1} << (Limits::digits - 1));
    fits = wide >= static_cast<long double>(Limits::min()) && wide < 2 * half &&
           static_cast<long double>(static_cast<To>(wide)) == wide;
  } else {
    const long double size = wide < 0 ? -wide : wide;
    fits = !(size > Limits::max()) || size == std::numeric_limits<long double>::infinity();
  }
  return fits ? std::optional(static_cast<To>(wide)) : std::nullopt;
}

/// Returns false, and leaves `to` alone, where convert_number() gives nothing.
template <class To, OtherNumber<To> From>
bool assign_number(To& to, const From& from) {
  if constexpr (is_optional<From>) {
    if (!from) {
      to.reset();
      return true;
    }
    return assign_number(to, *from);
  } else {
    const auto converted = convert_number<Contained<To>>(from);
    if (converted) {
      to = *converted;  // NOLINT(bugprone-optional-value-conversion): `to` may be no optional
    }
    return converted.has_value();
  }
}

template <class R, class A>
std::remove_cvref_t<A> last_parameter(std::function<R(A)>);
template <class R, class First, class A>
std::remove_cvref_t<A> last_parameter(std::function<R(First, A)>);

template <class Handler>
using LastParameter = decltype(last_parameter(std::function{std::declval<Handler>()}));

/// The handler declares its arguments, an A, as a number of another type.
template <class Handler, class A>
concept TakesOtherNumber = OtherNumber<A, LastParameter<Handler>>;

}  // namespace rdmarpc::detail
