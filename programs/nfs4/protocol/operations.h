// Every operation of a COMPOUND, for the server and the gateway.
#pragma once

#include "programs/nfs4/protocol/locking.h"
#include "programs/nfs4/protocol/relayed.h"
#include "programs/nfs4/protocol/sessions.h"

namespace rdmarpc::nfs4 {

/// The results are what follows the status NFS4_OK.
template <class Arguments, class Results>
struct Operation {
  uint32_t number = 0;
  std::string_view name;
};

namespace op {

inline constexpr Operation<uint32_t, AccessResults> access{3, "ACCESS"};
inline constexpr Operation<CloseArguments, Stateid> close{4, "CLOSE"};
inline constexpr Operation<CommitArguments, uint64_t> commit{5, "COMMIT"};
inline constexpr Operation<CreateArguments, CreateResults> create{6, "CREATE"};
inline constexpr Operation<Unread, xdr::Void> delegpurge{7, "DELEGPURGE"};
inline constexpr Operation<Stateid, xdr::Void> delegreturn{8, "DELEGRETURN"};
inline constexpr Operation<Bitmap, AttributeList> getattr{9, "GETATTR"};
inline constexpr Operation<xdr::Void, Filehandle> getfh{10, "GETFH"};
inline constexpr Operation<std::string, ChangeInfo> link{11, "LINK"};
inline constexpr Operation<LockArguments, LockResults> lock{12, "LOCK"};
inline constexpr Operation<TestLockArguments, TestLockResults> lockt{13, "LOCKT"};
inline constexpr Operation<UnlockArguments, Stateid> locku{14, "LOCKU"};
inline constexpr Operation<std::string, xdr::Void> lookup{15, "LOOKUP"};
inline constexpr Operation<xdr::Void, xdr::Void> lookupp{16, "LOOKUPP"};
inline constexpr Operation<AttributeList, xdr::Void> nverify{17, "NVERIFY"};
inline constexpr Operation<OpenArguments, OpenResults> open{18, "OPEN"};
inline constexpr Operation<Unread, xdr::Void> openattr{19, "OPENATTR"};
inline constexpr Operation<Unread, Stateid> open_confirm{20, "OPEN_CONFIRM"};
inline constexpr Operation<DowngradeArguments, Stateid> open_downgrade{21, "OPEN_DOWNGRADE"};
inline constexpr Operation<Filehandle, xdr::Void> putfh{22, "PUTFH"};
inline constexpr Operation<xdr::Void, xdr::Void> putpubfh{23, "PUTPUBFH"};
inline constexpr Operation<xdr::Void, xdr::Void> putrootfh{24, "PUTROOTFH"};
inline constexpr Operation<ReadArguments, ReadResults> read{25, "READ"};
inline constexpr Operation<ReaddirArguments, ReaddirResults> readdir{26, "READDIR"};
inline constexpr Operation<xdr::Void, xdr::Bulk> readlink{27, "READLINK"};
inline constexpr Operation<std::string, ChangeInfo> remove{28, "REMOVE"};
inline constexpr Operation<RenameArguments, RenameResults> rename{29, "RENAME"};
inline constexpr Operation<Unread, xdr::Void> renew{30, "RENEW"};
inline constexpr Operation<xdr::Void, xdr::Void> restorefh{31, "RESTOREFH"};
inline constexpr Operation<xdr::Void, xdr::Void> savefh{32, "SAVEFH"};
inline constexpr Operation<std::string, std::vector<SecurityFlavor>> secinfo{33, "SECINFO"};
inline constexpr Operation<SetattrArguments, Bitmap> setattr{34, "SETATTR"};
inline constexpr Operation<Unread, SetClientIdResults> setclientid{35, "SETCLIENTID"};
inline constexpr Operation<Unread, xdr::Void> setclientid_confirm{36, "SETCLIENTID_CONFIRM"};
inline constexpr Operation<AttributeList, xdr::Void> verify{37, "VERIFY"};
inline constexpr Operation<WriteArguments, WriteResults> write{38, "WRITE"};
inline constexpr Operation<Unread, xdr::Void> release_lockowner{39, "RELEASE_LOCKOWNER"};
inline constexpr Operation<CallbackTerms, xdr::Void> backchannel_ctl{40, "BACKCHANNEL_CTL"};
inline constexpr Operation<Binding, Binding> bind_conn_to_session{41, "BIND_CONN_TO_SESSION"};
inline constexpr Operation<ExchangeArguments, ExchangeResults> exchange_id{42, "EXCHANGE_ID"};
inline constexpr Operation<CreateSessionArguments, CreateSessionResults> create_session{
    43, "CREATE_SESSION"};
inline constexpr Operation<SessionId, xdr::Void> destroy_session{44, "DESTROY_SESSION"};
inline constexpr Operation<Stateid, xdr::Void> free_stateid{45, "FREE_STATEID"};
inline constexpr Operation<Unread, DirectoryDelegationResults> get_dir_delegation{
    46, "GET_DIR_DELEGATION"};
inline constexpr Operation<Unread, DeviceInfoResults> getdeviceinfo{47, "GETDEVICEINFO"};
inline constexpr Operation<Unread, DeviceListResults> getdevicelist{48, "GETDEVICELIST"};
inline constexpr Operation<Unread, std::optional<uint64_t>> layoutcommit{49, "LAYOUTCOMMIT"};
inline constexpr Operation<Unread, LayoutResults> layoutget{50, "LAYOUTGET"};
inline constexpr Operation<Unread, std::optional<Stateid>> layoutreturn{51, "LAYOUTRETURN"};
inline constexpr Operation<SecinfoStyle, std::vector<SecurityFlavor>> secinfo_no_name{
    52, "SECINFO_NO_NAME"};
inline constexpr Operation<SequenceArguments, SequenceResults> sequence{53, "SEQUENCE"};
inline constexpr Operation<SetSsvArguments, xdr::Opaque> set_ssv{54, "SET_SSV"};
inline constexpr Operation<std::vector<Stateid>, std::vector<Stat>> test_stateid{55,
                                                                                 "TEST_STATEID"};
inline constexpr Operation<Unread, Delegation> want_delegation{56, "WANT_DELEGATION"};
inline constexpr Operation<uint64_t, xdr::Void> destroy_clientid{57, "DESTROY_CLIENTID"};
inline constexpr Operation<bool, xdr::Void> reclaim_complete{58, "RECLAIM_COMPLETE"};
inline constexpr Operation<ExtentArguments, xdr::Void> allocate{59, "ALLOCATE"};
inline constexpr Operation<CopyArguments, CopyResults> copy{60, "COPY"};
inline constexpr Operation<Unread, CopyNotifyResults> copy_notify{61, "COPY_NOTIFY"};
inline constexpr Operation<ExtentArguments, xdr::Void> deallocate{62, "DEALLOCATE"};
inline constexpr Operation<Unread, Bitmap> io_advise{63, "IO_ADVISE"};
inline constexpr Operation<Unread, xdr::Void> layouterror{64, "LAYOUTERROR"};
inline constexpr Operation<Unread, xdr::Void> layoutstats{65, "LAYOUTSTATS"};
inline constexpr Operation<Unread, xdr::Void> offload_cancel{66, "OFFLOAD_CANCEL"};
inline constexpr Operation<Unread, OffloadStatusResults> offload_status{67, "OFFLOAD_STATUS"};
inline constexpr Operation<Unread, ReadPlusResults> read_plus{68, "READ_PLUS"};
inline constexpr Operation<SeekArguments, SeekResults> seek{69, "SEEK"};
inline constexpr Operation<Unread, WriteResponse> write_same{70, "WRITE_SAME"};
inline constexpr Operation<CloneArguments, xdr::Void> clone{71, "CLONE"};
inline constexpr Operation<std::string, std::string> getxattr{72, "GETXATTR"};
inline constexpr Operation<SetxattrArguments, ChangeInfo> setxattr{73, "SETXATTR"};
inline constexpr Operation<ListxattrsArguments, ListxattrsResults> listxattrs{74, "LISTXATTRS"};
inline constexpr Operation<std::string, ChangeInfo> removexattr{75, "REMOVEXATTR"};

}  // namespace op

/// Every operation except OP_ILLEGAL has a lower number.
inline constexpr uint32_t operation_limit = op::removexattr.number + 1;
inline constexpr uint32_t illegal_operation = 10044;

template <class Visit>
constexpr void for_each_operation(Visit visit) {
  [&](const auto&... each) { (visit(each), ...); }(
      op::access, op::close, op::commit, op::create, op::delegpurge, op::delegreturn, op::getattr,
      op::getfh, op::link, op::lock, op::lockt, op::locku, op::lookup, op::lookupp, op::nverify,
      op::open, op::openattr, op::open_confirm, op::open_downgrade, op::putfh, op::putpubfh,
      op::putrootfh, op::read, op::readdir, op::readlink, op::remove, op::rename, op::renew,
      op::restorefh, op::savefh, op::secinfo, op::setattr, op::setclientid, op::setclientid_confirm,
      op::verify, op::write, op::release_lockowner, op::backchannel_ctl, op::bind_conn_to_session,
      op::exchange_id, op::create_session, op::destroy_session, op::free_stateid,
      op::get_dir_delegation, op::getdeviceinfo, op::getdevicelist, op::layoutcommit, op::layoutget,
      op::layoutreturn, op::secinfo_no_name, op::sequence, op::set_ssv, op::test_stateid,
      op::want_delegation, op::destroy_clientid, op::reclaim_complete, op::allocate, op::copy,
      op::copy_notify, op::deallocate, op::io_advise, op::layouterror, op::layoutstats,
      op::offload_cancel, op::offload_status, op::read_plus, op::seek, op::write_same, op::clone,
      op::getxattr, op::setxattr, op::listxattrs, op::removexattr);
}

}  // namespace rdmarpc::nfs4
