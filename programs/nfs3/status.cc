#include "programs/nfs3/status.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/log.h"

namespace rdmarpc::nfs3 {
namespace {

// Each status is described by the text of an errno.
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
};

}  // namespace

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

std::string_view status_name(NfsStat status) {
  using enum NfsStat;
  static constexpr std::pair<NfsStat, std::string_view> names[] = {{ok, "OK"},
                                                                   {perm, "PERM"},
                                                                   {noent, "NOENT"},
                                                                   {io, "IO"},
                                                                   {nxio, "NXIO"},
                                                                   {acces, "ACCES"},
                                                                   {exist, "EXIST"},
                                                                   {xdev, "XDEV"},
                                                                   {nodev, "NODEV"},
                                                                   {notdir, "NOTDIR"},
                                                                   {isdir, "ISDIR"},
                                                                   {inval, "INVAL"},
                                                                   {fbig, "FBIG"},
                                                                   {nospc, "NOSPC"},
                                                                   {rofs, "ROFS"},
                                                                   {mlink, "MLINK"},
                                                                   {nametoolong, "NAMETOOLONG"},
                                                                   {notempty, "NOTEMPTY"},
                                                                   {dquot, "DQUOT"},
                                                                   {stale, "STALE"},
                                                                   {remote, "REMOTE"},
                                                                   {badhandle, "BADHANDLE"},
                                                                   {not_sync, "NOT_SYNC"},
                                                                   {bad_cookie, "BAD_COOKIE"},
                                                                   {notsupp, "NOTSUPP"},
                                                                   {toosmall, "TOOSMALL"},
                                                                   {serverfault, "SERVERFAULT"},
                                                                   {badtype, "BADTYPE"},
                                                                   {jukebox, "JUKEBOX"}};
  const auto* const found =
      std::ranges::find(names, status, [](const auto& each) { return each.first; });
  return found != std::end(names) ? found->second : "OTHER";
}

}  // namespace rdmarpc::nfs3
