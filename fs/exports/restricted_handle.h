// On RDMA a full handle is the proof that a caller's ids may be believed. So callers who could not
// prove that get restricted handles, which name the same files, and from which no full handle can
// be worked out. docs/internals/file-handles.md has the format.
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
