#include "programs/nfs3/server/translate.h"

namespace rdmarpc::nfs3 {
namespace {

Time wire_time(fs::Time time) {
  return {static_cast<uint32_t>(std::clamp<int64_t>(time.seconds, 0, UINT32_MAX)),
          time.nanoseconds};
}

FileType wire_type(fs::FileType type) {
  // They are in the order of fs::FileType.
  constexpr std::array types{FileType::regular,   FileType::directory, FileType::block,
                             FileType::character, FileType::link,      FileType::socket,
                             FileType::fifo};
  return types.at(static_cast<size_t>(type));
}

fs::SetTime time_to_set(const SetTime& wanted) {
  using How = fs::SetTime::How;
  if (wanted.how == SetTime::How::client_time) {
    return {How::given, from_wire(wanted.time)};
  }
  return {wanted.how == SetTime::How::server_time ? How::now : How::keep};
}

}  // namespace

NfsStat to_wire(fs::Errc status) {
  switch (status) {
    case fs::Errc::ok:
      return NfsStat::ok;
    case fs::Errc::io:
    case fs::Errc::no_xattr:
      return NfsStat::io;
    case fs::Errc::stale:
      return NfsStat::stale;
    case fs::Errc::remote:
      return NfsStat::remote;
    case fs::Errc::bad_cookie:
      return NfsStat::bad_cookie;
    case fs::Errc::not_permitted:
      return NfsStat::perm;
    case fs::Errc::not_found:
      return NfsStat::noent;
    case fs::Errc::no_address:
      return NfsStat::nxio;
    case fs::Errc::access_denied:
      return NfsStat::acces;
    case fs::Errc::exists:
      return NfsStat::exist;
    case fs::Errc::cross_device:
      return NfsStat::xdev;
    case fs::Errc::no_device:
      return NfsStat::nodev;
    case fs::Errc::not_directory:
      return NfsStat::notdir;
    case fs::Errc::is_directory:
      return NfsStat::isdir;
    case fs::Errc::invalid:
      return NfsStat::inval;
    case fs::Errc::too_large:
      return NfsStat::fbig;
    case fs::Errc::no_space:
      return NfsStat::nospc;
    case fs::Errc::read_only:
      return NfsStat::rofs;
    case fs::Errc::too_many_links:
      return NfsStat::mlink;
    case fs::Errc::name_too_long:
      return NfsStat::nametoolong;
    case fs::Errc::not_empty:
      return NfsStat::notempty;
    case fs::Errc::over_quota:
      return NfsStat::dquot;
    case fs::Errc::bad_handle:
      return NfsStat::badhandle;
    case fs::Errc::changed:
      return NfsStat::not_sync;
    case fs::Errc::not_supported:
      return NfsStat::notsupp;
    case fs::Errc::internal:
      return NfsStat::serverfault;
    case fs::Errc::try_later:
      return NfsStat::jukebox;
  }
  return NfsStat::serverfault;
}

Attributes to_wire(const fs::Attributes& attributes, const fs::Numbering& numbering) {
  return {.type = wire_type(attributes.type),
          .mode = attributes.mode & 07777,
          .links = attributes.links,
          .uid = attributes.uid,
          .gid = attributes.gid,
          .size = attributes.size,
          .used = attributes.used,
          .device = {attributes.device.major_number, attributes.device.minor_number},
          .fsid = numbering.fsid,
          .fileid = numbering.fileid_of(attributes.inode),
          .atime = wire_time(attributes.atime),
          .mtime = wire_time(attributes.mtime),
          .ctime = wire_time(attributes.ctime)};
}

fs::NewAttributes from_wire(const NewAttributes& wanted) {
  return {wanted.mode,
          wanted.uid,
          wanted.gid,
          wanted.size,
          time_to_set(wanted.atime),
          time_to_set(wanted.mtime)};
}

void report(const fs::FileRef& file, const fs::Numbering& numbering, PostOpAttributes& attributes) {
  if (file.attributes) {
    attributes = to_wire(*file.attributes, numbering);
  }
}

void report(const fs::FileRef& file, const fs::Numbering& numbering, WccData& wcc) {
  if (file.before) {
    wcc.before = {file.before->size, wire_time(file.before->mtime), wire_time(file.before->ctime)};
  }
  report(file, numbering, wcc.after);
}

}  // namespace rdmarpc::nfs3
