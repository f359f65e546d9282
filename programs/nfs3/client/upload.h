// Making files on the server, whole or not at all.
//
// Any call here may run twice, after a lost reply. CREATE, LINK and SYMLINK are of a name that
// nobody else knows, and CREATE is unchecked and sets no size. A WRITE repeats the same bytes at
// the same place, since no offset is ever given other bytes in a copy that succeeds. SETATTR,
// SETACL and REMOVE repeat their effect. Only a second RENAME has a different result than the
// first, and Upload handles that case.
#pragma once

#include "programs/nfs3/client/source.h"

namespace rdmarpc::nfs3 {

/// Where a copy goes.
struct RemotePlace {
  Handle directory;
  std::string name;
  /// The file that has the name now.
  std::optional<RemoteFile> old{};
};

/// Fails unless the old file is absent, or is a regular one that this user may write to.
void check_replaceable(Remote& remote, const RemotePlace& place);

/// `acls` are for a new file. `wanted` may have times. Gives the copy and its size.
std::pair<Handle, uint64_t> upload(Remote& remote, Source& source, const RemotePlace& place,
                                   const fs::Acls& acls, NewAttributes wanted, Meter& meter);

void upload_symlink(Remote& remote, const std::string& target, const RemotePlace& place,
                    const NewAttributes& times);

/// Returns false if the server makes no such hard link.
bool upload_link(Remote& remote, const Handle& file, const RemotePlace& place);

}  // namespace rdmarpc::nfs3
