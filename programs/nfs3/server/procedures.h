// The NFS procedures. Each gives its status, and fills in the rest of its results except the
// attributes of NfsCall::file.
#pragma once

#include "programs/nfs3/server/translate.h"

namespace rdmarpc::nfs3 {

/// A call that has been let into its export.
struct NfsCall {
  fs::ExportCall files;
  /// This is rsize and wsize.
  uint32_t transfer_size = 0;
  /// The file of the first handle in the arguments.
  fs::FileRef file{};

  fs::Numbering numbering() const { return files.numbering(); }
  Handle handle_of(const fs::FileId& id) const { return to_wire(files.handle_of(id)); }
};

namespace serve {

Task<NfsStat> getattr(NfsCall& call, const Handle& arguments, GetattrResults& results);
Task<NfsStat> setattr(NfsCall& call, const SetattrArguments& arguments, WccResults& results);
Task<NfsStat> lookup(NfsCall& call, const Where& arguments, LookupResults& results);
Task<NfsStat> access(NfsCall& call, const AccessArguments& arguments, AccessResults& results);
Task<NfsStat> readlink(NfsCall& call, const Handle& arguments, ReadlinkResults& results);
Task<NfsStat> read(NfsCall& call, const Range& arguments, ReadResults& results);
Task<NfsStat> write(NfsCall& call, const WriteArguments& arguments, WriteResults& results);
Task<NfsStat> create(NfsCall& call, const CreateArguments& arguments, CreateResults& results);
Task<NfsStat> mkdir(NfsCall& call, const MkdirArguments& arguments, CreateResults& results);
Task<NfsStat> symlink(NfsCall& call, const SymlinkArguments& arguments, CreateResults& results);
Task<NfsStat> mknod(NfsCall& call, const MknodArguments& arguments, CreateResults& results);
Task<NfsStat> remove(NfsCall& call, const Where& arguments, WccResults& results);
Task<NfsStat> rmdir(NfsCall& call, const Where& arguments, WccResults& results);
Task<NfsStat> rename(NfsCall& call, const RenameArguments& arguments, RenameResults& results);
Task<NfsStat> link(NfsCall& call, const LinkArguments& arguments, LinkResults& results);
Task<NfsStat> readdir(NfsCall& call, const ReaddirArguments& arguments, ReaddirResults& results);
Task<NfsStat> readdirplus(NfsCall& call, const ReaddirplusArguments& arguments,
                          ReaddirplusResults& results);
Task<NfsStat> fsstat(NfsCall& call, const Handle& arguments, FsstatResults& results);
Task<NfsStat> fsinfo(NfsCall& call, const Handle& arguments, FsinfoResults& results);
Task<NfsStat> pathconf(NfsCall& call, const Handle& arguments, PathconfResults& results);
Task<NfsStat> commit(NfsCall& call, const Range& arguments, CommitResults& results);

}  // namespace serve
}  // namespace rdmarpc::nfs3
