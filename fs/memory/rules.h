// Who may make which change on a RAM disk, and what it does to set-id bits. It is as on Linux.
#pragma once

#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs::memory {

/// The owner always may, or a file that was created read-only could not be filled.
bool may_write(const Credentials& caller, const Attributes& file);

Errc check_new_attributes(const Credentials& caller, const Attributes& file,
                          const NewAttributes& wanted);
/// Applies all of `wanted` but the size.
void apply_attributes(const Credentials& caller, Attributes& file, const NewAttributes& wanted,
                      Time now);
/// A change to the data by anyone but root takes away the right to run as another.
void clear_set_id_after_write(const Credentials& caller, Attributes& file);

/// The type, owners, mode and device number of a new file.
Attributes first_attributes(const Credentials& caller, const Attributes& directory,
                            const NewFile& wanted);

/// Whether the caller may take the name of `file` out of `directory`.
Errc check_removal(const Credentials& caller, const Attributes& directory, const Attributes& file);
/// Whether the caller may give `file` another name. It is the rule of fs.protected_hardlinks.
bool may_link(const Credentials& caller, const Attributes& file);

}  // namespace rdmarpc::fs::memory
