// The operation that makes files.
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {
namespace {

using How = SetTime::How;
using IfExists = NewFile::IfExists;

/// This holds the name that is being created, its directory, and the resulting file.
struct NewName {
  FileRef& parent;
  const std::string& name;
  File directory{};
  std::optional<Found> created{};
};

constexpr mode_t private_mode = 0600;

mode_t mode_of(const NewAttributes& wanted, mode_t otherwise) {
  return wanted.mode.value_or(otherwise) & 07777;
}

// The mode that a new file would have had if our umask were 0.
mode_t unmasked_mode(const File& directory, mode_t asked, const FileStat& stat) {
  const mode_t made = stat.stx_mode & 07777;
  mode_t mode = (asked & 07777) | (S_ISDIR(stat.stx_mode) ? made & S_ISGID : 0);
  if ((made & ~mode & 0777) != 0) {
    return made;  // No umask adds a bit, so the file system has chosen this mode.
  }
  // A default ACL takes the umask's place, and the bits that it cleared stay cleared.
  if (mode != made &&
      ::getxattr(ProcPath(directory.fd()).c_str(), "system.posix_acl_default", nullptr, 0) > 0) {
    mode = (mode & 07000) | (made & 0777);
  }
  return mode;
}

// A chmod from outside a directory's group would clear the set-group-id bit that it inherited.
void chmod_within_group(const Operation& operation, File& file, mode_t mode) {
  const ActAs scope({operation.caller().uid, file.stat.stx_gid, {}});
  if (!failed(scope.status()) && ::chmod(ProcPath(file.fd()).c_str(), mode) == 0) {
    file.refresh();
  }
}

// Drops what a new file has already, and what its creator may not set.
NewAttributes still_to_set(const Operation& operation, NewAttributes wanted, const FileStat& stat) {
  if (operation.caller().uid != 0) {
    wanted.uid.reset();
    wanted.gid.reset();
  }
  if (wanted.uid == stat.stx_uid) {
    wanted.uid.reset();
  }
  if (wanted.gid == stat.stx_gid) {
    wanted.gid.reset();
  }
  if (!S_ISREG(stat.stx_mode) || wanted.size == 0U) {
    wanted.size.reset();
  }
  if (wanted.mode == (stat.stx_mode & 07777U) && !wanted.uid && !wanted.gid && !wanted.size) {
    wanted.mode.reset();
  }
  for (SetTime* time : {&wanted.atime, &wanted.mtime}) {
    time->how = time->how == How::now ? How::keep : time->how;
  }
  // An exclusive create has set its times already, unless a new size is to change them again.
  const Attributes made = attributes_of(stat);
  if (!wanted.size && wanted.atime.time == made.atime && wanted.mtime.time == made.mtime) {
    wanted.atime = wanted.mtime = {};
  }
  return wanted;
}

bool any(const NewAttributes& wanted) {
  return wanted.mode || wanted.uid || wanted.gid || wanted.size || wanted.atime.how != How::keep ||
         wanted.mtime.how != How::keep;
}

// Sets the attributes, puts the file and its name on stable storage, and describes it.
Task<Errc> finish(const Operation& operation, const File& directory, File& file,
                  const NewAttributes& wanted, bool exclusive, std::optional<Found>& created) {
  Errc status = Errc::ok;
  if (FileRef unused; any(wanted)) {
    status = co_await set_first_attributes(operation, file, wanted, exclusive, unused);
  }
  // Only regular files and directories can be flushed singly. Flushing the parent directory makes
  // the creation of any other type durable.
  if (!failed(status) &&
      (any(wanted) || S_ISREG(file.stat.stx_mode) || file.node->is_directory())) {
    status = co_await operation.flush(file);
  }
  created = Found{file.node->id(), attributes_of(file.stat)};
  if (!failed(status)) {
    status = co_await operation.flush(directory);
  }
  co_return status;
}

// Whether someone else has already found a new file, and written to it.
bool has_been_filled(File& file, const NewAttributes& wanted) {
  file.refresh();
  return S_ISREG(file.stat.stx_mode) && file.stat.stx_size != 0 &&
         file.stat.stx_size != wanted.size;
}

// `make` runs as the caller, with the directory's descriptor. It may open what it makes.
template <class Make>
Task<Errc> make_file(const Operation& operation, NewName& where, mode_t format,
                     const NewAttributes& wanted, bool exclusive, const Make& make) {
  OpenFiles& files = operation.files();
  File& directory = where.directory;
  Errc status = Errc::ok;
  Opened child;
  Errc opened = Errc::ok;
  {
    AsyncMutex::Lock lock = co_await operation.lock(directory, IfAbandoned::cancel);
    // The new file stays open while the call waits for flushes.
    if (!files.nodes().has_room_to_wait()) {
      co_return Errc::try_later;
    }
    Change change(std::move(lock), directory, where.parent);
    status = operation.as_caller([&] {
      if (make(directory.fd(), child.fd) < 0) {
        return from_errno(errno);
      }
      opened = child.fd ? stat_of(child.fd.get(), child.stat)
                        : files.tree().open_child(directory.fd(), where.name.c_str(), child);
      return Errc::ok;
    });
    change.mark_unchanged_if(failed(status));
  }
  if (failed(status)) {
    co_return status;
  }
  File file;
  const bool read_write = S_ISREG(format) && (::fcntl(child.fd.get(), F_GETFL) & O_PATH) == 0;
  if (failed(opened) || (child.stat.stx_mode & S_IFMT) != format ||
      failed(files.adopt(directory, where.name, std::exchange(child, {}), read_write, file))) {
    // It was made, so an error would be untrue. The client looks it up instead.
    child.fd.reset();
    co_return co_await operation.flush(directory);
  }
  // Only a regular file is known to be the one that we made: the others were found by name.
  if (S_ISREG(format) &&
      (!operation.owns(file.stat) || (exclusive && !files.residency().is_known_file_system()))) {
    files.creators().add(file.node->id(), operation.caller().uid, exclusive);
  }
  NewAttributes rest = wanted;
  rest.mode.reset();
  if (wanted.mode && !S_ISLNK(format)) {
    const mode_t mode = unmasked_mode(directory, *wanted.mode, file.stat);
    if (S_ISDIR(format) && (file.stat.stx_mode & S_ISGID) != 0 && acts_as_callers()) {
      chmod_within_group(operation, file, mode);
    }
    rest.mode = mode;
  }
  rest = still_to_set(operation, rest, file.stat);
  status = co_await finish(operation, directory, file, rest, exclusive, where.created);
  if (failed(status) && !has_been_filled(file, rest)) {
    co_await remove_new_name(operation, directory, where.name, file, where.parent);
  }
  co_return status;
}

// An exclusive CREATE keeps its verifier in the file's times until the client sets them
// (RFC 1813 3.3.8). Some file systems hold only 31 bits of seconds.
NewAttributes verifier_as_times(uint64_t verifier) {
  const auto half = [](uint64_t bits) {
    return SetTime{How::given, {static_cast<int64_t>(bits & INT32_MAX), 0}};
  };
  return {.atime = half(verifier >> 32), .mtime = half(verifier)};
}

// Always O_EXCL, so that this never opens a FIFO or a device, nor follows a link.
Fd open_new(int parent, const char* name, mode_t mode) {
  return Fd(::openat(parent, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

// The file is reopened by name because the kernel never reports a path for an O_TMPFILE descriptor,
// so the server could not tell when the file leaves the export.
Fd reopen_by_name(const OpenFiles& files, int parent, const char* name, Fd unnamed) {
  FileStat stat{};
  Opened found;
  const bool is_there = !failed(stat_of(unnamed.get(), stat)) &&
                        !failed(files.tree().open_child(parent, name, found)) &&
                        same_file(found.stat, stat);
  unnamed.reset();
  if (!is_there) {
    // The client tries again, and the verifier then shows whose file has the name.
    found.fd.reset();
    errno = EAGAIN;
    return {};
  }
  // A default ACL may deny even the owner.
  Fd read_write = reopen(found.fd.get(), O_RDWR);
  return std::move(read_write ? read_write : found.fd);
}

// Where possible, the file gets its name last. If a crash left the name without the verifier, the
// retransmission would get EXIST.
Fd open_new_with_verifier(const OpenFiles& files, int parent, const char* name,
                          const NewAttributes& first) {
  const std::array<timespec, 2> times{
      {{first.atime.time.seconds, 0}, {first.mtime.time.seconds, 0}}};
  const mode_t mode = mode_of(first, private_mode);
  Opened existing;
  // Other file systems lack O_TMPFILE, or wait for the whole disk to link such a file, as ZFS does.
  Fd file(files.residency().is_known_file_system() &&
                  files.tree().open_child(parent, name, existing) == Errc::not_found
              ? ::openat(parent, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode)
              : -1);
  if (file && ::futimens(file.get(), times.data()) == 0 &&
      ::linkat(AT_FDCWD, ProcPath(file.get()).c_str(), parent, name, AT_SYMLINK_FOLLOW) == 0) {
    return reopen_by_name(files, parent, name, std::move(file));
  }
  // This also finds the error that is due: EXIST comes before ACCES and NOSPC.
  file.reset();
  file = open_new(parent, name, mode);
  if (file) {
    ::futimens(file.get(), times.data());
  }
  return file;
}

Task<Errc> reuse_existing(const Operation& operation, NewName& where, const NewFile& wanted) {
  const File& directory = where.directory;
  File file;
  if (const Errc status = operation.find(directory, where.name, file); failed(status)) {
    co_return status == Errc::cross_device ? Errc::exists : status;
  }
  if (!S_ISREG(file.stat.stx_mode)) {
    co_return Errc::exists;
  }
  NewAttributes rest;
  if (wanted.if_exists == IfExists::compare_verifier) {
    const NewAttributes times = verifier_as_times(wanted.verifier);
    const bool ours = file.stat.stx_atime.tv_sec == times.atime.time.seconds &&
                      file.stat.stx_mtime.tv_sec == times.mtime.time.seconds &&
                      file.stat.stx_size == 0;
    if (!ours) {
      co_return Errc::exists;
    }
  } else if (wanted.attributes.size) {
    // As with O_TRUNC, only the size applies. As with open(2), even the owner needs write
    // permission.
    rest.size = wanted.attributes.size;
    if (const Errc status = operation.as_caller([&] { return check_access(file.fd(), W_OK); });
        failed(status)) {
      co_return status;
    }
  }
  co_return co_await finish(operation, directory, file, rest, false, where.created);
}

Task<Errc> create_regular(const Operation& operation, NewName& where, const NewFile& wanted) {
  const bool exclusive = wanted.if_exists == IfExists::compare_verifier;
  NewAttributes first = wanted.attributes;
  if (exclusive) {
    const NewAttributes times = verifier_as_times(wanted.verifier);
    first.atime = times.atime;
    first.mtime = times.mtime;
  }
  const auto make = [&](int parent, Fd& file) {
    const char* name = where.name.c_str();
    file = exclusive ? open_new_with_verifier(operation.files(), parent, name, first)
                     : open_new(parent, name, mode_of(first, private_mode));
    return file.get();
  };
  for (int attempt = 0; attempt < 8; ++attempt) {
    Errc status = co_await make_file(operation, where, S_IFREG, first, exclusive, make);
    if (status != Errc::exists || wanted.if_exists == IfExists::fail) {
      co_return status;
    }
    status = co_await reuse_existing(operation, where, wanted);
    if (status != Errc::not_found) {
      co_return status;
    }
  }
  co_return Errc::try_later;  // Someone keeps making and deleting the name.
}

Task<Errc> create_other(const Operation& operation, NewName& where, const NewFile& wanted) {
  const mode_t format = format_of(wanted.type);
  const auto make = [&](int parent, Fd& /*file*/) {
    const char* name = where.name.c_str();
    if (S_ISDIR(format)) {
      return ::mkdirat(parent, name, mode_of(wanted.attributes, 0700));
    }
    if (S_ISLNK(format)) {
      return ::symlinkat(wanted.target.c_str(), parent, name);
    }
    return ::mknodat(parent, name, format | mode_of(wanted.attributes, private_mode),
                     makedev(wanted.device.major_number, wanted.device.minor_number));
  };
  co_return co_await make_file(operation, where, format, wanted.attributes, false, make);
}

}  // namespace

Task<Result<std::optional<Found>>> create(const Operation& operation, FileRef& parent,
                                          const std::string& name, const NewFile& wanted) {
  NewName where{parent, name};
  Errc status = co_await operation.open_directory(parent, where.directory, Use::change);
  if (!failed(status) && wanted.type == FileType::regular) {
    status = co_await create_regular(operation, where, wanted);
  } else if (!failed(status)) {
    status = co_await create_other(operation, where, wanted);
  }
  if (failed(status)) {
    co_return status;
  }
  co_return where.created;
}

}  // namespace rdmarpc::fs::posix
