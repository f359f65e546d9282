#pragma once

#include <optional>

#include "tirpc/stream.h"

namespace rdmarpc::tirpc {

/// The XDR routine of a call's arguments runs only once, since it may be consuming a cursor. The
/// library tries to encode in a small space first, and then again in the space which that try asked
/// for.
class Arguments {
 public:
  /// `scratch` is as long as the longest call, and must outlive this.
  Arguments(const Value& value, std::span<std::byte> scratch) : value_(value), scratch_(scratch) {}

  /// Runs the routine now, into the scratch space, and returns the size. No data is then Bulk.
  size_t encode_ahead();
  Fault fault() const { return fault_.value_or(Fault::none); }

  static void transcode(xdr::Encoder& encoder, const Arguments& self);

 private:
  Value value_;
  std::span<std::byte> scratch_;
  std::optional<size_t> size_ahead_;
  /// There is no value until the routine has run.
  mutable std::optional<Fault> fault_;
};

}  // namespace rdmarpc::tirpc
