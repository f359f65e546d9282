// The procedures that make files.
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "programs/nfs3/server/procedures.h"

namespace rdmarpc::nfs3::serve {
namespace {

using How = SetTime::How;
using Mode = CreateArguments::Mode;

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
  // A default ACL takes the umask's place, and what it took stays off.
  if (mode != made &&
      ::getxattr(ProcPath(directory.fd()).c_str(), "system.posix_acl_default", nullptr, 0) > 0) {
    mode = (mode & 07000) | (made & 0777);
  }
  return mode;
}

// A chmod from outside a directory's group would clear the set-group-id bit that it inherited.
void chmod_within_group(const Request& request, File& file, mode_t mode) {
  const ActAs scope({request.caller().uid, file.stat.stx_gid, {}});
  if (!failed(scope.status()) && ::chmod(ProcPath(file.fd()).c_str(), mode) == 0) {
    file.refresh();
  }
}

// Drops what a new file has already, and what its creator has no say in.
NewAttributes still_to_set(const Request& request, NewAttributes wanted, const FileStat& stat) {
  if (request.caller().uid != 0) {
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
    time->how = time->how == How::server_time ? How::dont_change : time->how;
  }
  return wanted;
}

bool any(const NewAttributes& wanted) {
  return wanted.mode || wanted.uid || wanted.gid || wanted.size ||
         wanted.atime.how != How::dont_change || wanted.mtime.how != How::dont_change;
}

// Sets the attributes, puts the file and its name on stable storage, and describes it.
NfsStat finish(const Request& request, const File& directory, File& file,
               const NewAttributes& wanted, bool exclusive, Created& created) {
  NfsStat status = NfsStat::ok;
  if (WccData unused; any(wanted)) {
    status = set_first_attributes(request, file, wanted, exclusive, unused);
  }
  // Other kinds cannot be flushed alone, and their making is flushed with the directory.
  if (!failed(status) &&
      (any(wanted) || S_ISREG(file.stat.stx_mode) || file.node->is_directory())) {
    status = file.node->flush();
  }
  created = {request.volume().handle_of(file.node->id()), request.volume().attributes(file.stat)};
  request.grant_shortcut(*created.handle, file);
  return failed(status) ? status : directory.node->flush();
}

// Whether someone else has already found a new file, and written to it.
bool has_been_filled(File& file, const NewAttributes& wanted) {
  file.refresh();
  return S_ISREG(file.stat.stx_mode) && file.stat.stx_size != 0 &&
         file.stat.stx_size != wanted.size;
}

// `make` runs as the caller, with the directory's descriptor. It may open what it makes.
template <class Make>
NfsStat make_file(const Request& request, File& directory, const Where& where, mode_t format,
                  const NewAttributes& wanted, bool exclusive, CreateResults& results, Make make) {
  Volume& volume = request.volume();
  NfsStat status = check_attributes(wanted);
  if (failed(status)) {
    return status;
  }
  Opened child;
  NfsStat opened = NfsStat::ok;
  {
    const Change change(directory, volume.fsid(), results.always);
    status = request.as_caller([&] {
      if (make(directory.fd(), child.fd) < 0) {
        return from_errno(errno);
      }
      opened = child.fd ? stat_of(child.fd.get(), child.stat)
                        : volume.tree().open_child(directory.fd(), where.name.c_str(), child);
      return NfsStat::ok;
    });
  }
  if (failed(status)) {
    return status;
  }
  File file;
  const bool read_write = S_ISREG(format) && (::fcntl(child.fd.get(), F_GETFL) & O_PATH) == 0;
  if (failed(opened) || (child.stat.stx_mode & S_IFMT) != format ||
      failed(volume.adopt(directory, where.name, std::move(child), read_write, file))) {
    // It was made, so an error would be untrue. The client looks it up instead.
    return directory.node->flush();
  }
  // Only a regular file is known to be the one that we made: the others were found by name.
  if (S_ISREG(format) &&
      (!request.owns(file.stat) || (exclusive && !volume.residency().is_familiar()))) {
    volume.creators().add(file.node->id(), request.caller().uid, exclusive);
  }
  NewAttributes rest = wanted;
  rest.mode.reset();
  if (wanted.mode && !S_ISLNK(format)) {
    const mode_t mode = unmasked_mode(directory, *wanted.mode, file.stat);
    if (S_ISDIR(format) && (file.stat.stx_mode & S_ISGID) != 0 && acts_as_callers()) {
      chmod_within_group(request, file, mode);
    }
    rest.mode = mode;
  }
  rest = still_to_set(request, rest, file.stat);
  status = finish(request, directory, file, rest, exclusive, results.ok);
  if (failed(status) && !has_been_filled(file, rest)) {
    take_back(request, directory, where.name, file, results.always);
  }
  return status;
}

// An exclusive CREATE keeps its verifier in the file's times until the client sets them
// (RFC 1813 3.3.8). Some file systems hold only 31 bits of seconds.
NewAttributes verifier_as_times(uint64_t verifier) {
  const auto half = [](uint64_t bits) {
    return SetTime{How::client_time, {static_cast<uint32_t>(bits & INT32_MAX), 0}};
  };
  return {.atime = half(verifier >> 32), .mtime = half(verifier)};
}

// Always O_EXCL, so that this never opens a FIFO or a device, nor follows a link.
Fd open_new(int parent, const char* name, mode_t mode) {
  return Fd(::openat(parent, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

// The kernel never learns the name of a descriptor that began without one, so it could not tell
// when that file leaves the export.
Fd by_its_name(const Volume& volume, int parent, const char* name, Fd unnamed) {
  FileStat stat{};
  Opened found;
  const bool is_there = !failed(stat_of(unnamed.get(), stat)) &&
                        !failed(volume.tree().open_child(parent, name, found)) &&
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

// The name comes last where it can. If a crash left it without the verifier, the retransmission
// would get EXIST.
Fd open_new_with_verifier(const Volume& volume, int parent, const char* name,
                          const NewAttributes& verifier) {
  const std::array<timespec, 2> times{
      {{verifier.atime.time.seconds, 0}, {verifier.mtime.time.seconds, 0}}};
  Opened existing;
  // Others have no unnamed files, or wait for the whole disk to link one, as ZFS does.
  Fd file(volume.residency().is_familiar() &&
                  volume.tree().open_child(parent, name, existing) == NfsStat::noent
              ? ::openat(parent, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, private_mode)
              : -1);
  if (file && ::futimens(file.get(), times.data()) == 0 &&
      ::linkat(AT_FDCWD, ProcPath(file.get()).c_str(), parent, name, AT_SYMLINK_FOLLOW) == 0) {
    return by_its_name(volume, parent, name, std::move(file));
  }
  // This also finds the error that is due: EXIST comes before ACCES and NOSPC.
  file.reset();
  file = open_new(parent, name, private_mode);
  if (file) {
    ::futimens(file.get(), times.data());
  }
  return file;
}

NfsStat reuse_existing(const Request& request, const File& directory,
                       const CreateArguments& arguments, Created& created) {
  File file;
  if (const NfsStat status = request.find(directory, arguments.where.name, file); failed(status)) {
    return status;
  }
  if (!S_ISREG(file.stat.stx_mode)) {
    return NfsStat::exist;
  }
  if (arguments.mode == Mode::exclusive) {
    const NewAttributes times = verifier_as_times(arguments.verifier);
    const bool ours = file.stat.stx_atime.tv_sec == times.atime.time.seconds &&
                      file.stat.stx_mtime.tv_sec == times.mtime.time.seconds &&
                      file.stat.stx_size == 0;
    return ours ? finish(request, directory, file, {}, false, created) : NfsStat::exist;
  }
  // As with O_TRUNC, only the size applies. This is an open, so the mode binds the owner too.
  if (arguments.attributes.size) {
    if (const NfsStat status = request.as_caller([&] { return check_access(file.fd(), W_OK); });
        failed(status)) {
      return status;
    }
  }
  return finish(request, directory, file, {.size = arguments.attributes.size}, false, created);
}

template <class Make>
NfsStat open_and_make(const Request& request, const Where& where, mode_t format,
                      const NewAttributes& wanted, CreateResults& results, Make make) {
  File directory;
  const NfsStat status =
      request.open_parent(where, NfsStat::exist, directory, results.always.after);
  return failed(status)
             ? status
             : make_file(request, directory, where, format, wanted, false, results, make);
}

}  // namespace

NfsStat create(const Request& request, const CreateArguments& arguments, CreateResults& results) {
  const Where& where = arguments.where;
  File directory;
  NfsStat status = request.open_parent(where, NfsStat::exist, directory, results.always.after);
  if (failed(status)) {
    return status;
  }
  const bool exclusive = arguments.mode == Mode::exclusive;
  const NewAttributes wanted =
      exclusive ? verifier_as_times(arguments.verifier) : arguments.attributes;
  const auto make = [&](int parent, Fd& file) {
    const char* name = where.name.c_str();
    file = exclusive ? open_new_with_verifier(request.volume(), parent, name, wanted)
                     : open_new(parent, name, mode_of(wanted, private_mode));
    return file.get();
  };
  for (int attempt = 0; attempt < 8; ++attempt) {
    status = make_file(request, directory, where, S_IFREG, wanted, exclusive, results, make);
    if (status != NfsStat::exist || arguments.mode == Mode::guarded) {
      return status;
    }
    status = reuse_existing(request, directory, arguments, results.ok);
    if (status != NfsStat::noent) {
      return status;
    }
  }
  return NfsStat::jukebox;  // Someone keeps making and deleting the name.
}

NfsStat mkdir(const Request& request, const MkdirArguments& arguments, CreateResults& results) {
  const auto& [where, wanted] = arguments;
  const char* name = where.name.c_str();
  const mode_t mode = mode_of(wanted, 0700);
  return open_and_make(request, where, S_IFDIR, wanted, results,
                       [&](int parent, Fd&) { return ::mkdirat(parent, name, mode); });
}

NfsStat symlink(const Request& request, const SymlinkArguments& arguments, CreateResults& results) {
  const Bytes bytes = arguments.target.bytes;
  if (bytes.size() >= max_link_target) {
    return NfsStat::nametoolong;
  }
  const std::string target(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (target.empty() || target.find('\0') != std::string::npos) {
    return NfsStat::inval;
  }
  const char* name = arguments.where.name.c_str();
  return open_and_make(request, arguments.where, S_IFLNK, arguments.attributes, results,
                       [&](int parent, Fd&) { return ::symlinkat(target.c_str(), parent, name); });
}

NfsStat mknod(const Request& request, const MknodArguments& arguments, CreateResults& results) {
  const mode_t format = format_bits(arguments.type);
  if (!S_ISBLK(format) && !S_ISCHR(format) && !S_ISSOCK(format) && !S_ISFIFO(format)) {
    return NfsStat::badtype;
  }
  const char* name = arguments.where.name.c_str();
  const mode_t mode = format | mode_of(arguments.attributes, private_mode);
  const dev_t device = makedev(arguments.device.major_number, arguments.device.minor_number);
  return open_and_make(request, arguments.where, format, arguments.attributes, results,
                       [&](int parent, Fd&) { return ::mknodat(parent, name, mode, device); });
}

}  // namespace rdmarpc::nfs3::serve
