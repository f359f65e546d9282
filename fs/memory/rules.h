// Who may make which change on a RAM disk, and what it does to set-id bits. It is as on Linux.
#pragma once

#include "fs/memory/inode_table.h"

namespace rdmarpc::fs::memory {

/// The owner may write whatever the mode. Otherwise a client could not write to a file that it has
/// created read-only.
bool may_write(const Credentials& caller, const Inode& file);

Errc check_new_attributes(const Credentials& caller, const Inode& inode,
                          const NewAttributes& wanted);
/// Applies all of `wanted` but the size.
void apply_attributes(const Credentials& caller, Inode& inode, const NewAttributes& wanted,
                      Time now);
/// A change to the data by anyone but root clears the set-id bits that let the file run as another
/// user or group.
void clear_set_id_after_write(const Credentials& caller, Attributes& file);

/// The type, owners, mode and device number of a new file.
Attributes first_attributes(const Credentials& caller, const Attributes& directory,
                            const NewFile& wanted);
/// Returns the ACLs that a new file inherits from `directory`. `file` comes from
/// first_attributes().
Acls first_acls(const Inode& directory, const Attributes& file);
/// Whether a change of the mode or the ACL by the caller may leave the set-group-id bit on.
bool may_set_group_id(const Credentials& caller, const Attributes& file);

/// Whether the caller may take the name of `file` out of `directory`.
Errc check_removal(const Credentials& caller, const Inode& directory, const Attributes& file);
/// Whether the caller may give `file` another name. It is the rule of fs.protected_hardlinks.
bool may_link(const Credentials& caller, const Inode& inode);

}  // namespace rdmarpc::fs::memory
