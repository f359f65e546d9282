// The storage domains of work that waits for no export or upstream.
#pragma once

#include <cstdint>

namespace rdmarpc::svc {

/// The numbers are far from those of devices, of pointers, and of small fsids and their
/// complements.
enum OwnDomain : uint64_t {
  /// Calls that run in order, and name no domain.
  in_order_domain = uint64_t{0x9e37} << 48,
  /// A refused wait ends on a worker, since closing its files may block. Its own domain may have no
  /// worker free.
  refused_domain,
  /// The table of mounts is read here for a handle that no export claims.
  mount_table_domain,
};

}  // namespace rdmarpc::svc
