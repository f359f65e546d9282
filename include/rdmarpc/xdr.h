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
// Any other type, such as a union, lists its own members for both directions:
//
//   static void transcode(auto& stream, auto& self) {
//     stream(self.status);
//     if (self.status == 0) { stream(self.data); }
//   }
//
// Views (std::string_view, Opaque, Bulk, Raw) point into the message that they were decoded from.
// On an iWARP device the sender can still change those bytes, so copy a value before checking it.
#pragma once

#include "rdmarpc/xdr/decoder.h"
#include "rdmarpc/xdr/encoder.h"
#include "rdmarpc/xdr/extent.h"
#include "rdmarpc/xdr/list.h"
#include "rdmarpc/xdr/types.h"
