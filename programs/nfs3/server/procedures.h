// The NFS procedures. Each returns its status and fills in the rest of its results.
#pragma once

#include "programs/nfs3/protocol.h"
#include "programs/nfs3/server/request.h"

namespace rdmarpc::nfs3::serve {

// attributes.cc
NfsStat getattr(const Request& request, const Handle& handle, GetattrResults& results);
NfsStat setattr(const Request& request, const SetattrArguments& arguments, WccResults& results);
NfsStat access(const Request& request, const AccessArguments& arguments, AccessResults& results);
NfsStat fsstat(const Request& request, const Handle& handle, FsstatResults& results);
NfsStat fsinfo(const Request& request, const Handle& handle, FsinfoResults& results);
NfsStat pathconf(const Request& request, const Handle& handle, PathconfResults& results);

/// Refuses values that no file can have.
NfsStat check_attributes(const NewAttributes& wanted);
/// SETATTR without the flush.
NfsStat set_attributes(const Request& request, File& file, NewAttributes wanted,
                       const std::optional<Time>& guard, WccData& wcc);
/// As set_attributes(), for a file that the caller has just made. As with a local open(2), a file
/// system that has its own idea of the mode or the times causes no error. `exclusive` is for the
/// two steps of an exclusive CREATE.
NfsStat set_first_attributes(const Request& request, File& file, const NewAttributes& wanted,
                             bool exclusive, WccData& wcc);

// data.cc
NfsStat readlink(const Request& request, const Handle& handle, ReadlinkResults& results);
NfsStat read(const Request& request, const Range& range, ReadResults& results);
NfsStat write(const Request& request, const WriteArguments& arguments, WriteResults& results);
NfsStat commit(const Request& request, const Range& range, CommitResults& results);

// create.cc
NfsStat create(const Request& request, const CreateArguments& arguments, CreateResults& results);
NfsStat mkdir(const Request& request, const MkdirArguments& arguments, CreateResults& results);
NfsStat symlink(const Request& request, const SymlinkArguments& arguments, CreateResults& results);
NfsStat mknod(const Request& request, const MknodArguments& arguments, CreateResults& results);

// names.cc
NfsStat lookup(const Request& request, const Where& where, LookupResults& results);
NfsStat remove(const Request& request, const Where& where, WccResults& results);
NfsStat rmdir(const Request& request, const Where& where, WccResults& results);
NfsStat rename(const Request& request, const RenameArguments& arguments, RenameResults& results);
NfsStat link(const Request& request, const LinkArguments& arguments, LinkResults& results);

/// Removes the name that a failing call has given to `file`, unless it is another file's by now.
void take_back(const Request& request, File& directory, const std::string& name, const File& file,
               WccData& wcc);

// listing.cc
NfsStat readdir(const Request& request, const ReaddirArguments& arguments, ReaddirResults& results);
NfsStat readdirplus(const Request& request, const ReaddirplusArguments& arguments,
                    ReaddirplusResults& results);

}  // namespace rdmarpc::nfs3::serve
