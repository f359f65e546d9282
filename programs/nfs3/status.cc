#include "programs/nfs3/status.h"

#include <utility>

#include "base/log.h"

namespace rdmarpc::nfs3 {
namespace {

// The first errno listed for a status is the one that describes it.
constexpr std::pair<int, NfsStat> statuses[] = {
    {EPERM, NfsStat::perm},
    {ENOENT, NfsStat::noent},
    {EIO, NfsStat::io},
    {ENXIO, NfsStat::nxio},
    {EACCES, NfsStat::acces},
    {EEXIST, NfsStat::exist},
    {EXDEV, NfsStat::xdev},
    {ENODEV, NfsStat::nodev},
    {ENOTDIR, NfsStat::notdir},
    {EISDIR, NfsStat::isdir},
    {EINVAL, NfsStat::inval},
    {EFBIG, NfsStat::fbig},
    {ENOSPC, NfsStat::nospc},
    {EROFS, NfsStat::rofs},
    {EMLINK, NfsStat::mlink},
    {ENAMETOOLONG, NfsStat::nametoolong},
    {ENOTEMPTY, NfsStat::notempty},
    {EDQUOT, NfsStat::dquot},
    {ESTALE, NfsStat::stale},
    {EREMOTE, NfsStat::remote},
    {EOPNOTSUPP, NfsStat::notsupp},
    // These have no status of their own.
    {EBUSY, NfsStat::acces},
    {ETXTBSY, NfsStat::acces},
    {ELOOP, NfsStat::inval},
    {EILSEQ, NfsStat::inval},
    {EOVERFLOW, NfsStat::inval},
    {ENOSYS, NfsStat::notsupp},
    // Shortages pass, so the client should wait rather than fail its application.
    {EAGAIN, NfsStat::jukebox},
    {EINTR, NfsStat::jukebox},
    {EMFILE, NfsStat::jukebox},
    {ENFILE, NfsStat::jukebox},
    {ENOMEM, NfsStat::jukebox},
    {ETIMEDOUT, NfsStat::jukebox},
};

}  // namespace

NfsStat from_errno(int error) {
  for (const auto& [number, status] : statuses) {
    if (number == error) {
      return status;
    }
  }
  return NfsStat::io;
}

std::string status_text(NfsStat status) {
  if (status == NfsStat::jukebox) {
    return "the server keeps asking to try later; check that the export's file system is mounted";
  }
  for (const auto& [number, known] : statuses) {
    if (known == status) {
      return errno_text(number);
    }
  }
  return fmt::format("NFS error {}", static_cast<uint32_t>(status));
}

}  // namespace rdmarpc::nfs3
