#include "rdmarpc/fs/types.h"

#include <algorithm>
#include <cerrno>

namespace rdmarpc::fs {
namespace {

constexpr std::pair<int, Errc> errno_statuses[] = {
    {EPERM, Errc::not_permitted},
    {ENOENT, Errc::not_found},
    {EIO, Errc::io},
    {ENXIO, Errc::no_address},
    {EACCES, Errc::access_denied},
    {EEXIST, Errc::exists},
    {EXDEV, Errc::cross_device},
    {ENODEV, Errc::no_device},
    {ENOTDIR, Errc::not_directory},
    {EISDIR, Errc::is_directory},
    {EINVAL, Errc::invalid},
    {EFBIG, Errc::too_large},
    {ENOSPC, Errc::no_space},
    {EROFS, Errc::read_only},
    {EMLINK, Errc::too_many_links},
    {ENAMETOOLONG, Errc::name_too_long},
    {ENOTEMPTY, Errc::not_empty},
    {EDQUOT, Errc::over_quota},
    {ESTALE, Errc::stale},
    {EREMOTE, Errc::remote},
    {EOPNOTSUPP, Errc::not_supported},
    {ENODATA, Errc::no_xattr},
    // These have no status of their own.
    {EBUSY, Errc::access_denied},
    {ETXTBSY, Errc::access_denied},
    {ELOOP, Errc::invalid},
    {EILSEQ, Errc::invalid},
    {EOVERFLOW, Errc::invalid},
    {ENOSYS, Errc::not_supported},
    // These errors are temporary, so the client should wait rather than fail its application.
    {EAGAIN, Errc::try_later},
    {EINTR, Errc::try_later},
    {EMFILE, Errc::try_later},
    {ENFILE, Errc::try_later},
    {ENOMEM, Errc::try_later},
    {ETIMEDOUT, Errc::try_later},
};

}  // namespace

Errc from_errno(int error) {
  for (const auto& [number, status] : errno_statuses) {
    if (number == error) {
      return status;
    }
  }
  return Errc::io;
}

bool Credentials::is_in_group(uint32_t group) const {
  return group == gid || std::ranges::count(groups, group) != 0;
}

bool permits(const Credentials& caller, const Attributes& file, unsigned wanted) {
  if (caller.is_root()) {
    // Even root runs only a file that someone may run.
    return (wanted & Permission::execute) == 0 || file.type == FileType::directory ||
           (file.mode & 0111) != 0;
  }
  const unsigned shift = caller.uid == file.uid ? 6 : caller.is_in_group(file.gid) ? 3 : 0;
  return (file.mode >> shift & wanted) == wanted;
}

bool may_read(const Credentials& caller, const Attributes& file) {
  return caller.owns(file.uid) || permits(caller, file, Permission::read) ||
         (!caller.guest && permits(caller, file, Permission::execute));
}

}  // namespace rdmarpc::fs
