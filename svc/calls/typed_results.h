// These functions check a handler's answer against its procedure's result type, and encode it.
#pragma once

#include <string>

#include "rdmarpc/detail/result_type.h"

namespace rdmarpc::svc {

struct Conversion {
  enum class Verdict {
    done,
    refused,
    /// The values are XDR already, or the parts of a union. Only decoding them can tell.
    undecided,
  };

  Verdict verdict = Verdict::done;
  /// This says why the values were refused.
  std::string reason{};
};

/// Encodes `values` as a `type`, unless that would change their meaning.
Conversion convert(std::span<const detail::XdrValue> values, const detail::XdrType& type,
                   xdr::Encoder& encoder);

/// Whether the results in a reply message are exactly one `type`. `encoder` has written them.
bool holds_results(std::span<const xdr::Piece> reply, const xdr::Encoder& encoder,
                   const detail::ResultType& type);

/// Returns the name as source code would spell it.
std::string type_name(const detail::XdrType& type);

}  // namespace rdmarpc::svc
