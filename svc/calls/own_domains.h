// The storage domains of work that waits for no export or upstream.
#pragma once

#include <cstdint>

namespace rdmarpc::svc {

/// Other domain numbers are device numbers, pointers, or small fsids and their complements. These
/// values are chosen not to collide with them.
enum OwnDomain : uint64_t {
  /// Calls that run in order, and name no domain.
  in_order_domain = uint64_t{0x9e37} << 48,
  /// A refused wait ends on a worker, since closing its files may block. Its own domain may have no
  /// worker free.
  refused_domain,
  /// A call reads the mount table in this domain if its file handle matches no export.
  mount_table_domain,
};

}  // namespace rdmarpc::svc
