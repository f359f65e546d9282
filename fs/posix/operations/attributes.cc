// The operations on the attributes of a file and of its file system.
#include <sys/statvfs.h>

#include <climits>

#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {
namespace {

using How = SetTime::How;

timespec timespec_of(const SetTime& time) {
  if (time.how == How::given) {
    return {time.time.seconds, time.time.nanoseconds};
  }
  return {0, time.how == How::now ? UTIME_NOW : UTIME_OMIT};
}

// Setting both times to now takes only the right to write.
bool needs_owner(const NewAttributes& wanted) {
  return wanted.mode || wanted.atime.how != wanted.mtime.how || wanted.atime.how == How::given;
}

// The mode is set after the owner and the size, since changing either clears set-id bits, and the
// times come last.
Errc apply(int fd, int writer, const NewAttributes& wanted) {
  const ProcPath path(fd);
  const std::array<timespec, 2> times{timespec_of(wanted.atime), timespec_of(wanted.mtime)};
  const bool any_time = wanted.atime.how != How::keep || wanted.mtime.how != How::keep;
  const bool failure =
      ((wanted.uid || wanted.gid) &&
       ::fchownat(fd, "", wanted.uid.value_or(UINT32_MAX), wanted.gid.value_or(UINT32_MAX),
                  AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0) ||
      (wanted.size && ::ftruncate(writer, static_cast<off_t>(*wanted.size)) != 0) ||
      (wanted.mode && ::chmod(path.c_str(), *wanted.mode & 07777) != 0) ||
      (any_time && ::utimensat(AT_FDCWD, path.c_str(), times.data(), 0) != 0);
  return failure ? from_errno(errno) : Errc::ok;
}

bool is_refusal(Errc status) {
  return status == Errc::not_permitted || status == Errc::access_denied ||
         status == Errc::not_supported;
}

// RFC 1813 3.3.8 has the client send the attributes afterwards, with times to replace the verifier.
bool ends_exclusive_create(const Operation& operation, const File& file,
                           const NewAttributes& wanted) {
  return operation.files().creators().take_first_setattr(file.node->id(), operation.caller().uid) &&
         wanted.atime.how != How::keep && wanted.mtime.how != How::keep;
}

// An append-only file takes no WRITE, since clients write at offsets and send whole pages again.
uint32_t possible_changes(const File& file) {
  const bool directory = file.node->is_directory();
  const uint64_t restrictions = write_restrictions(file.fd(), file.stat);
  if (restrictions == 0) {
    return Right::modify | Right::extend | (directory ? Right::remove : 0);
  }
  return directory && restrictions == STATX_ATTR_APPEND ? Right::extend : 0;
}

// `check` tells whether the caller may use the file in a mode, as for access(2).
template <class Check>
Errc find_rights(const File& file, uint32_t wanted, uint32_t& granted, Check check) {
  const bool directory = file.node->is_directory();
  const std::pair<uint32_t, int> rights[] = {
      {Right::read, R_OK},
      {directory ? Right::lookup : Right::execute, X_OK},
      {possible_changes(file), directory ? W_OK | X_OK : W_OK},
  };
  for (const auto& [bits, mode] : rights) {
    const Errc status = (wanted & bits) == 0 ? Errc::access_denied : check(mode);
    if (!failed(status)) {
      granted |= wanted & bits;
    } else if (status != Errc::access_denied && status != Errc::not_permitted &&
               status != Errc::read_only) {
      return status;
    }
  }
  return Errc::ok;
}

Task<Errc> change_attributes(const Operation& operation, File& file, NewAttributes wanted,
                             const std::optional<Time>& expected_ctime, FileRef& report,
                             IfAbandoned if_abandoned) {
  if (S_ISLNK(file.stat.stx_mode)) {
    wanted.mode.reset();
  }
  if (wanted.size && wanted.mtime.how == How::now && wanted.atime.how == How::keep) {
    // Truncating sets the mtime anyway, and may be done by others than the owner.
    wanted.mtime = {};
  }
  // What can be refused is refused first, so that a refusal leaves nothing half done.
  int writer = -1;
  Errc status = Errc::ok;
  if (wanted.size) {
    status = co_await operation.writer(file, writer);
  }
  AsyncMutex::Lock lock = co_await operation.lock(file, if_abandoned);
  const Change change(std::move(lock), file, report);
  if (failed(status)) {
    co_return status;
  }
  if (expected_ctime && (!report.before || *expected_ctime != report.before->ctime)) {
    co_return Errc::changed;
  }
  if (wanted.size && needs_owner(wanted) && !operation.owns(file.stat)) {
    co_return Errc::not_permitted;
  }
  co_return operation.as_caller([&] { return apply(file.fd(), writer, wanted); });
}

}  // namespace

Task<Errc> set_first_attributes(const Operation& operation, File& file, const NewAttributes& wanted,
                                bool exclusive, FileRef& report) {
  if (wanted.uid || wanted.gid || wanted.size) {
    const NewAttributes required{.uid = wanted.uid, .gid = wanted.gid, .size = wanted.size};
    const std::optional<Time> any_ctime;
    const Errc status = co_await change_attributes(operation, file, required, any_ctime, report,
                                                   IfAbandoned::go_on);
    if (failed(status)) {
      co_return status;
    }
  }
  AsyncMutex::Lock lock = co_await operation.lock(file, IfAbandoned::go_on);
  const Change change(std::move(lock), file, report);
  std::array<NewAttributes, 2> parts{
      {{.mode = wanted.mode}, {.atime = wanted.atime, .mtime = wanted.mtime}}};
  for (NewAttributes& part : parts) {
    Errc status = operation.as_caller([&] { return apply(file.fd(), -1, part); });
    if (is_refusal(status) && exclusive && !operation.owns(file.stat)) {
      // The server set the private mode and the verifier, so it replaces them with its own rights.
      // A set-id bit would grant the rights of whoever was made the owner.
      part.mode = part.mode ? std::optional(*part.mode & 0777) : std::nullopt;
      status = apply(file.fd(), -1, part);
    }
    if (failed(status) && !is_refusal(status)) {
      co_return status;
    }
  }
  co_return Errc::ok;
}

Task<Result<Attributes>> get_attributes(const Operation& operation, const FileId& id) {
  FileRef ref{id};
  File file;
  const Errc opened = co_await operation.open(ref, file);
  if (failed(opened)) {
    co_return opened;
  }
  co_return attributes_of(file.stat);
}

Task<Errc> set_attributes(const Operation& operation, FileRef& ref, const NewAttributes& wanted,
                          const std::optional<Time>& expected_ctime) {
  File file;
  Errc status = co_await operation.open(ref, file, Use::change);
  if (failed(status)) {
    co_return status;
  }
  if (ends_exclusive_create(operation, file, wanted) && !expected_ctime) {
    status = co_await set_first_attributes(operation, file, wanted, true, ref);
  } else {
    status = co_await change_attributes(operation, file, wanted, expected_ctime, ref,
                                        IfAbandoned::cancel);
  }
  if (!failed(status)) {
    status = co_await operation.flush(file);
  }
  co_return status;
}

Result<uint32_t> access_at_once(const Operation& operation, FileRef& ref, uint32_t wanted) {
  File file;
  uint32_t granted = 0;
  // Where statx(2) does not tell whether a file is append-only, the file must be opened.
  if (failed(operation.borrow(ref, file)) ||
      (file.stat.stx_attributes_mask & STATX_ATTR_APPEND) == 0 ||
      failed(find_rights(file, wanted, granted,
                         [&](int mode) { return operation.check_at_once(file, mode); }))) {
    return Errc::try_later;
  }
  return granted;
}

Task<Result<uint32_t>> access(const Operation& operation, FileRef& ref, uint32_t wanted) {
  File file;
  const Errc opened = co_await operation.open(ref, file);
  if (failed(opened)) {
    co_return opened;
  }
  operation.learn_acl(file);
  uint32_t granted = 0;
  const Errc outcome = operation.as_caller([&] {
    return find_rights(file, wanted, granted, [&](int mode) {
      const Errc status = check_access(file.fd(), mode);
      return failed(status) ? status : operation.check_guest(file, mode);
    });
  });
  co_return failed(outcome) ? Result<uint32_t>(outcome) : granted;
}

Task<Result<Usage>> usage(const Operation& operation, FileRef& ref) {
  File file;
  struct statvfs counts{};
  Errc status = co_await operation.open(ref, file);
  status = failed(status) ? status : status_of(::fstatvfs(file.fd(), &counts));
  if (failed(status)) {
    co_return status;
  }
  const uint64_t block = counts.f_frsize;
  co_return Usage{.total_bytes = counts.f_blocks * block,
                  .free_bytes = counts.f_bfree * block,
                  .available_bytes = counts.f_bavail * block,
                  .total_files = counts.f_files,
                  .free_files = counts.f_ffree,
                  .available_files = counts.f_favail};
}

Task<Result<Limits>> limits(const Operation& operation, FileRef& ref) {
  File file;
  const Errc opened = co_await operation.open(ref, file);
  if (failed(opened)) {
    co_return opened;
  }
  const auto limit = [&](int name, long most) {
    const long value = ::fpathconf(operation.files().tree().root(), name);
    return static_cast<uint32_t>(value < 0 ? most : std::min(value, most));
  };
  co_return Limits{.max_links = limit(_PC_LINK_MAX, INT32_MAX),
                   .max_name = limit(_PC_NAME_MAX, NAME_MAX)};
}

}  // namespace rdmarpc::fs::posix
