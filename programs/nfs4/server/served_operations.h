// How each operation that is served is decoded, run and bounded.
#pragma once

#include "programs/nfs4/server/compound.h"

namespace rdmarpc::nfs4 {

struct ServedOperation {
  enum class Kind {
    /// The operation needs no SEQUENCE if it is alone in its COMPOUND.
    sessionless,
    /// Running it twice does no harm.
    idempotent,
    changes,
  };

  std::string_view name;
  Kind kind = Kind::idempotent;
  /// Decodes the arguments and runs the operation. It appends the result, except for an error with
  /// no further data, which the caller appends. The pointer is null for an operation that is known
  /// and not supported.
  Task<Stat> (*run)(Compound&, xdr::Decoder&) = nullptr;
  /// Decodes the arguments, and gives the most bytes that the results can take.
  size_t (*bound)(xdr::Decoder&) = nullptr;
};

/// Null if the minor version has no operation with that number.
const ServedOperation* find_operation(uint32_t number, uint32_t minor_version);

}  // namespace rdmarpc::nfs4
