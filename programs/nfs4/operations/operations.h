// The operations that are served. Each is given its decoded arguments, and fills in its results.
// Those that never wait are plain functions.
#pragma once

#include "programs/nfs4/server/compound.h"

namespace rdmarpc::nfs4::serve {

/// A longer page of READDIR would hold a worker for long.
inline constexpr size_t max_listing = 256 << 10;

// sessions.cc
Stat exchange_id(Compound& compound, const ExchangeArguments& arguments, ExchangeResults& results);
Stat create_session(Compound& compound, const CreateSessionArguments& arguments,
                    CreateSessionResults& results);
Stat destroy_session(Compound& compound, const SessionId& arguments);
Stat destroy_clientid(Compound& compound, const uint64_t& arguments);
Stat bind_conn_to_session(Compound& compound, const Binding& arguments, Binding& results);
Stat backchannel_ctl(Compound& compound, const CallbackTerms& arguments);
Stat set_ssv(Compound& compound, const SetSsvArguments& arguments, xdr::Opaque& results);
Stat sequence(Compound& compound, const SequenceArguments& arguments, SequenceResults& results);
Stat reclaim_complete(Compound& compound, const bool& arguments);

// handles.cc
Task<Stat> putfh(Compound& compound, const Filehandle& arguments);
Task<Stat> putrootfh(Compound& compound);
Stat getfh(Compound& compound, Filehandle& results);
Stat savefh(Compound& compound);
Stat restorefh(Compound& compound);
Task<Stat> lookup(Compound& compound, const std::string& arguments);
Task<Stat> lookupp(Compound& compound);
Task<Stat> secinfo(Compound& compound, const std::string& arguments,
                   std::vector<SecurityFlavor>& results);
Task<Stat> secinfo_no_name(Compound& compound, const SecinfoStyle& arguments,
                           std::vector<SecurityFlavor>& results);

// metadata.cc
Task<Stat> access(Compound& compound, const uint32_t& arguments, AccessResults& results);
Task<Stat> getattr(Compound& compound, const Bitmap& arguments, AttributeList& results);
Task<Stat> setattr(Compound& compound, const SetattrArguments& arguments, Bitmap& results);
Task<Stat> verify(Compound& compound, const AttributeList& arguments);
Task<Stat> nverify(Compound& compound, const AttributeList& arguments);
Task<Stat> readlink(Compound& compound, xdr::Bulk& results);

// names.cc
Task<Stat> create(Compound& compound, const CreateArguments& arguments, CreateResults& results);
Task<Stat> remove(Compound& compound, const std::string& arguments, ChangeInfo& results);
Task<Stat> rename(Compound& compound, const RenameArguments& arguments, RenameResults& results);
Task<Stat> link(Compound& compound, const std::string& arguments, ChangeInfo& results);

// listing.cc
Task<Stat> readdir(Compound& compound, const ReaddirArguments& arguments, ReaddirResults& results);

// data.cc
Task<Stat> read(Compound& compound, const ReadArguments& arguments, ReadResults& results);
Task<Stat> write(Compound& compound, const WriteArguments& arguments, WriteResults& results);
Task<Stat> commit(Compound& compound, const CommitArguments& arguments, uint64_t& results);
Task<Stat> seek(Compound& compound, const SeekArguments& arguments, SeekResults& results);
Task<Stat> allocate(Compound& compound, const ExtentArguments& arguments);
Task<Stat> deallocate(Compound& compound, const ExtentArguments& arguments);
Task<Stat> copy(Compound& compound, const CopyArguments& arguments, CopyResults& results);
Task<Stat> clone(Compound& compound, const CloneArguments& arguments);

// xattrs.cc
Task<Stat> getxattr(Compound& compound, const std::string& arguments, std::string& results);
Task<Stat> setxattr(Compound& compound, const SetxattrArguments& arguments, ChangeInfo& results);
Task<Stat> listxattrs(Compound& compound, const ListxattrsArguments& arguments,
                      ListxattrsResults& results);
Task<Stat> removexattr(Compound& compound, const std::string& arguments, ChangeInfo& results);

// open.cc
Task<Stat> open(Compound& compound, const OpenArguments& arguments, OpenResults& results);

// stateids.cc
Stat open_downgrade(Compound& compound, const DowngradeArguments& arguments, Stateid& results);
Task<Stat> close(Compound& compound, const CloseArguments& arguments, Stateid& results);
Stat delegreturn(Compound& compound, const Stateid& arguments);
Stat test_stateid(Compound& compound, const std::vector<Stateid>& arguments,
                  std::vector<Stat>& results);
Stat free_stateid(Compound& compound, const Stateid& arguments);

// locks.cc
Task<Stat> lock(Compound& compound, const LockArguments& arguments, LockResults& results);
Task<Stat> lockt(Compound& compound, const TestLockArguments& arguments, TestLockResults& results);
Task<Stat> locku(Compound& compound, const UnlockArguments& arguments, Stateid& results);

}  // namespace rdmarpc::nfs4::serve
