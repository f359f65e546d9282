// Some results of an NFSv4 COMPOUND go in Write chunks (RFC 8267 6.4.1). XDR has no lengths to skip
// by, so finding them means parsing every result before them.
#pragma once

#include <vector>

#include "rdmarpc/xdr.h"

namespace rdmarpc::gateway {

enum class Walk {
  done,
  /// The reply may be valid, but something before its end is not known here.
  lost,
  malformed,
};

/// Appends the data of the first `wanted` READ and READLINK results in `results`, a COMPOUND4res of
/// any minor version. A failed operation is the last one, so it leaves its chunk unused.
Walk find_compound_data(Bytes results, size_t wanted, std::vector<Bytes>& found);

}  // namespace rdmarpc::gateway
