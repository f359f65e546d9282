// Each file has two handles, a full one and a restricted one. On RDMA the server trusts the
// AUTH_SYS ids of a caller that presents a full handle. So MOUNT gives a full handle only to a peer
// that passes may_get_full_handle(), and gives others a restricted handle, from which they cannot
// work out the full one. docs/internals/file-handles.md has the format.
#pragma once

#include "fs/exports/handle.h"
#include "fs/exports/key.h"

namespace rdmarpc::fs {

bool is_restricted(const Handle& handle);

/// As export_id_of(), for a handle of either kind.
std::optional<uint64_t> export_id_of_any(Handle handle);

/// Turns a full handle into the restricted one for its file, and a restricted one back.
Handle counterpart_of(Handle handle, const Key& key);

}  // namespace rdmarpc::fs
