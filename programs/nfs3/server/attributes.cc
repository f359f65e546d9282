// The procedures on the attributes of a file and of its file system.
#include <sys/statvfs.h>

#include <climits>

#include "programs/nfs3/server/procedures.h"

namespace rdmarpc::nfs3::serve {
namespace {

using How = SetTime::How;

timespec timespec_of(const SetTime& time) {
  if (time.how == How::client_time) {
    return {time.time.seconds, time.time.nanoseconds};
  }
  return {0, time.how == How::server_time ? UTIME_NOW : UTIME_OMIT};
}

// Setting both times to now takes only the right to write.
bool needs_owner(const NewAttributes& wanted) {
  return wanted.mode || wanted.atime.how != wanted.mtime.how ||
         wanted.atime.how == How::client_time;
}

// The mode follows the owner and the size, which both clear set-id bits, and the times come last.
NfsStat apply(int fd, int writer, const NewAttributes& wanted) {
  const ProcPath path(fd);
  const std::array<timespec, 2> times{timespec_of(wanted.atime), timespec_of(wanted.mtime)};
  const bool any_time =
      wanted.atime.how != How::dont_change || wanted.mtime.how != How::dont_change;
  const bool failure =
      ((wanted.uid || wanted.gid) &&
       ::fchownat(fd, "", wanted.uid.value_or(UINT32_MAX), wanted.gid.value_or(UINT32_MAX),
                  AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0) ||
      (wanted.size && ::ftruncate(writer, static_cast<off_t>(*wanted.size)) != 0) ||
      (wanted.mode && ::chmod(path.c_str(), *wanted.mode & 07777) != 0) ||
      (any_time && ::utimensat(AT_FDCWD, path.c_str(), times.data(), 0) != 0);
  return failure ? from_errno(errno) : NfsStat::ok;
}

bool is_refusal(NfsStat status) {
  return status == NfsStat::perm || status == NfsStat::acces || status == NfsStat::notsupp;
}

// RFC 1813 3.3.8 has the client send the attributes afterwards, with times to replace the verifier.
bool ends_exclusive_create(const Request& request, const File& file,
                           const SetattrArguments& arguments) {
  const NewAttributes& wanted = arguments.attributes;
  return request.volume().creators().take_first_setattr(file.node->id(), request.caller().uid) &&
         !arguments.guard && wanted.atime.how != How::dont_change &&
         wanted.mtime.how != How::dont_change && !failed(check_attributes(wanted));
}

// An append-only file takes no WRITE, since clients write at offsets and send whole pages again.
uint32_t possible_changes(const File& file) {
  using Bit = AccessArguments;
  const bool directory = file.node->is_directory();
  const uint64_t restrictions = write_restrictions(file.fd(), file.stat);
  if (restrictions == 0) {
    return Bit::modify | Bit::extend | (directory ? Bit::remove : 0);
  }
  return directory && restrictions == STATX_ATTR_APPEND ? Bit::extend : 0;
}

}  // namespace

NfsStat check_attributes(const NewAttributes& wanted) {
  for (const SetTime& time : {wanted.atime, wanted.mtime}) {
    if (time.how == How::client_time && time.time.nanoseconds >= 1'000'000'000) {
      return NfsStat::inval;
    }
  }
  return wanted.size > uint64_t{INT64_MAX} ? NfsStat::fbig : NfsStat::ok;
}

NfsStat set_attributes(const Request& request, File& file, NewAttributes wanted,
                       const std::optional<Time>& guard, WccData& wcc) {
  if (S_ISLNK(file.stat.stx_mode)) {
    wanted.mode.reset();
  }
  if (wanted.size && wanted.mtime.how == How::server_time && wanted.atime.how == How::dont_change) {
    // Truncating sets it anyway, and may be done by others than the owner.
    wanted.mtime = {};
  }
  // What can be refused is refused first, so that a refusal leaves nothing half done.
  int writer = -1;
  NfsStat status = check_attributes(wanted);
  if (!failed(status) && wanted.size) {
    status = request.writer(file, writer);
  }
  const Change change(file, request.volume().fsid(), wcc);
  if (failed(status)) {
    return status;
  }
  if (guard && (!wcc.before || *guard != wcc.before->ctime)) {
    return NfsStat::not_sync;
  }
  if (wanted.size && needs_owner(wanted) && !request.owns(file.stat)) {
    return NfsStat::perm;
  }
  return request.as_caller([&] { return apply(file.fd(), writer, wanted); });
}

NfsStat set_first_attributes(const Request& request, File& file, const NewAttributes& wanted,
                             bool exclusive, WccData& wcc) {
  if (wanted.uid || wanted.gid || wanted.size) {
    const NewAttributes required{.uid = wanted.uid, .gid = wanted.gid, .size = wanted.size};
    if (const NfsStat status = set_attributes(request, file, required, std::nullopt, wcc);
        failed(status)) {
      return status;
    }
  }
  const Change change(file, request.volume().fsid(), wcc);
  for (NewAttributes part : {NewAttributes{.mode = wanted.mode},
                             NewAttributes{.atime = wanted.atime, .mtime = wanted.mtime}}) {
    NfsStat status = request.as_caller([&] { return apply(file.fd(), -1, part); });
    if (is_refusal(status) && exclusive && !request.owns(file.stat)) {
      // The private mode and the verifier are the server's doing, so it sees to them itself. A
      // set-id bit would lend the rights of whoever was made the owner.
      part.mode = part.mode ? std::optional(*part.mode & 0777) : std::nullopt;
      status = apply(file.fd(), -1, part);
    }
    if (failed(status) && !is_refusal(status)) {
      return status;
    }
  }
  return NfsStat::ok;
}

NfsStat getattr(const Request& request, const Handle& handle, GetattrResults& results) {
  File file;
  PostOpAttributes attributes;
  const NfsStat status = request.open(handle, file, attributes);
  results.ok = attributes.value_or(Attributes{});
  if (!failed(status)) {
    request.grant_shortcut(handle, file);
  }
  return status;
}

NfsStat setattr(const Request& request, const SetattrArguments& arguments, WccResults& results) {
  File file;
  NfsStat status = request.open(arguments.file, file, results.always.after);
  if (!failed(status)) {
    const NewAttributes& wanted = arguments.attributes;
    status = ends_exclusive_create(request, file, arguments)
                 ? set_first_attributes(request, file, wanted, true, results.always)
                 : set_attributes(request, file, wanted, arguments.guard, results.always);
  }
  return failed(status) ? status : file.node->flush();
}

NfsStat access(const Request& request, const AccessArguments& arguments, AccessResults& results) {
  using Bit = AccessArguments;
  File file;
  if (const NfsStat status = request.open(arguments.file, file, results.always); failed(status)) {
    return status;
  }
  const bool directory = file.node->is_directory();
  uint32_t changing = possible_changes(file);
  // A client writes to a FIFO or a device by itself, so a read-only export has no say in that.
  if (request.is_read_only() && (directory || S_ISREG(file.stat.stx_mode))) {
    changing = 0;
  }
  const std::pair<uint32_t, int> rights[] = {
      {Bit::read, R_OK},
      {directory ? Bit::lookup : Bit::execute, X_OK},
      {changing, directory ? W_OK | X_OK : W_OK},
  };
  return request.as_caller([&] {
    for (const auto& [bits, mode] : rights) {
      if ((arguments.access & bits) == 0) {
        continue;
      }
      NfsStat status = check_access(file.fd(), mode);
      status = failed(status) ? status : request.check_guest(file, mode);
      if (!failed(status)) {
        results.ok |= arguments.access & bits;
      } else if (status != NfsStat::acces && status != NfsStat::perm && status != NfsStat::rofs) {
        return status;
      }
    }
    return NfsStat::ok;
  });
}

NfsStat fsstat(const Request& request, const Handle& handle, FsstatResults& results) {
  File file;
  if (const NfsStat status = request.open(handle, file, results.always); failed(status)) {
    return status;
  }
  struct statvfs usage{};
  const NfsStat status = status_of(::fstatvfs(file.fd(), &usage));
  const uint64_t block = usage.f_frsize;
  results.ok = {.total_bytes = usage.f_blocks * block,
                .free_bytes = usage.f_bfree * block,
                .available_bytes = usage.f_bavail * block,
                .total_files = usage.f_files,
                .free_files = usage.f_ffree,
                .available_files = usage.f_favail};
  return status;
}

NfsStat fsinfo(const Request& request, const Handle& handle, FsinfoResults& results) {
  // FSF3_LINK, FSF3_SYMLINK, FSF3_HOMOGENEOUS and FSF3_CANSETTIME.
  constexpr uint32_t properties = 0x01 | 0x02 | 0x08 | 0x10;
  const uint32_t size = request.transfer_size();
  results.ok = {.read_max = size,
                .read_preferred = size,
                .read_multiple = 4096,
                .write_max = size,
                .write_preferred = size,
                .write_multiple = 4096,
                .listing_preferred = std::min(size, max_listing),
                .max_file_size = INT64_MAX,
                .time_delta = {0, 1},
                .properties = properties};
  File file;
  return request.open(handle, file, results.always);
}

NfsStat pathconf(const Request& request, const Handle& handle, PathconfResults& results) {
  const auto limit = [&](int name, long most) {
    const long value = ::fpathconf(request.volume().tree().root(), name);
    return static_cast<uint32_t>(value < 0 ? most : std::min(value, most));
  };
  results.ok = {.link_max = limit(_PC_LINK_MAX, INT32_MAX),
                .name_max = limit(_PC_NAME_MAX, NAME_MAX),
                .no_truncation = true,
                .chown_restricted = true,
                .case_insensitive = false,
                .case_preserving = true};
  File file;
  return request.open(handle, file, results.always);
}

}  // namespace rdmarpc::nfs3::serve
