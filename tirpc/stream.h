// libtirpc's XDR routines run directly on our encoder and decoder, with no buffer in between.
//
// A stream sees only words and runs of bytes. It knows the bulk opaque or string by its data
// pointer, which it finds in the C structure at the place that the binding gives.
#pragma once

#include "rdmarpc/tirpc.h"
#include "rdmarpc/xdr.h"

namespace rdmarpc::tirpc {

/// A Value is a C object with its XDR routine.
struct Value {
  /// Null stands for void.
  xdrproc_t routine = nullptr;
  void* object = nullptr;
  /// The bulk data is located as in the fields of rdmarpc_binding.
  size_t bulk = 0;
};

/// A Fault says why a value was not encoded or decoded.
enum class Fault { none, refused, not_whole, rewound, unread_chunk };

/// `what` is "arguments" or "results".
std::string describe(Fault fault, std::string_view what);

/// Runs the routine once. Whether it all fitted is for the encoder to tell.
Fault encode(xdr::Encoder& encoder, const Value& value);
Fault decode(const xdr::Decoder& decoder, const Value& value);
/// Frees what decoding allocated.
bool release(const Value& value);

}  // namespace rdmarpc::tirpc
