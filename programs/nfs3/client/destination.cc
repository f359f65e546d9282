#include "programs/nfs3/client/destination.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/vfs.h>

#include <array>
#include <charconv>
#include <climits>
#include <cstring>
#include <filesystem>

namespace rdmarpc::nfs3 {
namespace {

constexpr int most_links_followed = 40;
constexpr int full_pipe_wait_ms = 100;
constexpr size_t hole_size = 4096;

bool starts_with_zeros(Bytes data) {
  static constexpr std::array<std::byte, hole_size> zeros{};
  return std::memcmp(data.data(), zeros.data(), std::min(data.size(), hole_size)) == 0;
}

bool is_in_procfs(const Fd& directory) {
  struct statfs about{};
  return ::fstatfs(directory.get(), &about) == 0 && about.f_type == PROC_SUPER_MAGIC;
}

bool lists_own_descriptors(const Fd& directory) {
  const auto is_at = [&](const char* path) {
    struct stat ours{};
    struct stat given{};
    return ::stat(path, &ours) == 0 && ::fstat(directory.get(), &given) == 0 &&
           ours.st_dev == given.st_dev && ours.st_ino == given.st_ino;
  };
  return is_at("/proc/self/fd") || is_at("/proc/thread-self/fd");
}

}  // namespace

Destination::Destination(std::string path, const fs::Acl& acl) : path_(std::move(path)) {
  struct stat old{};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) {
    fail_locally("write", path_);
  }
  target_ = follow_links();
  if (lists_own_descriptors(target_.directory)) {
    share_descriptor(target_.name);
  } else if (!exists) {
    target_ = place_of(AT_FDCWD, path_);  // a link to nothing is replaced
    if (!acl.is_minimal()) {
      acl_ = within_umask(acl);
    }
    create_temporary(acl_ ? 0600 : acl.mode());
  } else if (!S_ISREG(old.st_mode)) {
    fd_.reset(::open(path_.c_str(), O_WRONLY | O_CLOEXEC));
  } else if (is_in_procfs(target_.directory)) {
    throw Error(fmt::format(
        "cannot write {}: nothing in /proc can be replaced; give the file's own name, or "
        "/dev/fd/N for a descriptor of this command",
        escaped(path_)));
  } else if (::access(path_.c_str(), W_OK) == 0) {
    prepare_to_replace(old);
    create_temporary(0600);
  }
  if (!fd_) {
    fail_locally("write", path_);
  }
}

Destination::Destination(int directory, std::string name, std::string path)
    : path_(std::move(path)),
      target_{.directory = {}, .name = std::move(name)},
      flushes_directory_(false) {
  target_.directory.reset(::fcntl(directory, F_DUPFD_CLOEXEC, 0));
  if (const auto old = check_replaceable_locally(directory, target_.name, path_)) {
    prepare_to_replace(*old);
  }
  create_temporary(0600);
  if (!fd_) {
    fail_locally("write", path_);
  }
}

Destination::~Destination() {
  if (!temporary_.empty()) {
    ::unlinkat(target_.directory.get(), temporary_.c_str(), 0);
  }
}

// On failure the directory is not open, and errno says why.
Destination::Place Destination::place_of(int base, const std::string& path) {
  const std::filesystem::path whole(path);
  const std::string parent = whole.has_parent_path() ? whole.parent_path().string() : ".";
  Place place{.directory = {}, .name = whole.filename().string()};
  place.directory.reset(::openat(base, parent.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  return place;
}

// It stops in /proc, where the text of a link need not name the file that the link opens.
Destination::Place Destination::follow_links() const {
  Place place = place_of(AT_FDCWD, path_);
  for (int links = 0; links < most_links_followed && !is_in_procfs(place.directory); ++links) {
    std::array<char, PATH_MAX + 1> text{};
    if (::readlinkat(place.directory.get(), place.name.c_str(), text.data(), PATH_MAX) < 0) {
      break;
    }
    place = place_of(place.directory.get(), text.data());
  }
  return place;
}

// Opening it again would give an offset of our own, and the shell would write over the copy.
void Destination::share_descriptor(const std::string& number) {
  int fd = -1;
  const char* const end = number.data() + number.size();
  // A descriptor that closes on exec was not inherited: it may be our connection to the server.
  if (std::from_chars(number.data(), end, fd).ptr != end || ::fcntl(fd, F_GETFD) != 0 ||
      (::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
    throw Error(fmt::format("cannot write {}: it is not open for writing; redirect it with {}>FILE",
                            escaped(path_), escaped(number)));
  }
  fd_.reset(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

void Destination::create_temporary(mode_t mode) {
  if (target_.directory) {
    temporary_ = temporary_name();
    fd_.reset(::openat(target_.directory.get(), temporary_.c_str(),
                       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  }
}

void Destination::append(Bytes data, const Meter& meter) {
  while (makes_holes_ && !data.empty()) {
    const bool is_hole = starts_with_zeros(data);
    size_t size = hole_size;
    while (size < data.size() && starts_with_zeros(data.subspan(size)) == is_hole) {
      size += hole_size;
    }
    size = std::min(size, data.size());
    if (!is_hole) {
      write_all(data.first(size), meter);
    } else if (const off_t end = ::lseek(fd_.get(), static_cast<off_t>(size), SEEK_CUR);
               end < 0 || ::ftruncate(fd_.get(), end) != 0) {
      fail_locally("write", path_);
    }
    data = data.subspan(size);
  }
  write_all(data, meter);
}

void Destination::write_all(Bytes data, const Meter& meter) {
  while (!data.empty()) {
    const ssize_t count = ::write(fd_.get(), data.data(), data.size());
    if (count < 0 && errno == EAGAIN) {
      // An inherited descriptor may be non-blocking.
      pollfd room{.fd = fd_.get(), .events = POLLOUT, .revents = 0};
      ::poll(&room, 1, full_pipe_wait_ms);
    } else if (count < 0 && errno != EINTR) {
      fail_locally("write", path_);
    }
    data = data.subspan(static_cast<size_t>(std::max<ssize_t>(count, 0)));
    // A signal may have cut short a write to a full pipe.
    if (!data.empty()) {
      meter.repeat();
    }
  }
}

void Destination::prepare_to_replace(const struct stat& old) {
  const auto open_old = [&](int flags) {
    return Fd(
        ::openat(target_.directory.get(), target_.name.c_str(), flags | O_NOFOLLOW | O_CLOEXEC));
  };
  // The ACL of a file that this user may not read can be had only through /proc.
  Fd file = open_old(O_RDONLY | O_NONBLOCK);
  if (!file) {
    file = open_old(O_PATH);
  }
  if (!file) {
    fail_locally("write", path_);
  }
  acl_ = LocalPermissions(file.get(), path_).read().access;
  replaced_ = old;
}

bool Destination::inherit_ownership(const struct stat& old) const {
  // Only root can keep another user as the owner, so a failure is not an error.
  if (::fchown(fd_.get(), old.st_uid, old.st_gid) != 0) {
    std::ignore = ::fchown(fd_.get(), static_cast<uid_t>(-1), old.st_gid);
  }
  struct stat now{};
  return ::fstat(fd_.get(), &now) == 0 && now.st_gid == old.st_gid;
}

void Destination::set_permissions() const {
  if (!acl_) {
    return;
  }
  LocalPermissions permissions(fd_.get(), path_);
  const uint32_t mode =
      replaced_ ? permissions.give_exactly({inherited_acl(*acl_, inherit_ownership(*replaced_))})
                : permissions.give({*acl_});
  if (::fchmod(fd_.get(), mode) != 0) {
    fail_locally("write", path_);
  }
}

void Destination::keep(const Attributes& original, const fs::Acl& acl) {
  if (!temporary_.empty() && ::futimens(fd_.get(), times_of(original).data()) != 0) {
    fail_locally("write", path_);
  }
  if (!replaced_) {
    acl_ = acl;
  }
}

void Destination::finish() {
  if (temporary_.empty()) {
    return;
  }
  set_permissions();
  const int parent = target_.directory.get();
  if (::fsync(fd_.get()) != 0 ||
      ::renameat(parent, temporary_.c_str(), parent, target_.name.c_str()) != 0) {
    fail_locally("write", path_);
  }
  temporary_.clear();
  if (flushes_directory_) {
    sync_directory(parent, path_);
  }
}

std::array<timespec, 2> times_of(const Attributes& file) {
  // Larger counts of nanoseconds are an error, or mean "now".
  const auto local = [](const Time& time) {
    return timespec{time.seconds, std::min<uint32_t>(time.nanoseconds, 999'999'999)};
  };
  return {local(file.atime), local(file.mtime)};
}

std::optional<struct stat> check_replaceable_locally(int directory, const std::string& name,
                                                     const std::string& path) {
  struct stat old{};
  const bool exists = ::fstatat(directory, name.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0;
  if (exists ? S_ISLNK(old.st_mode) : errno == ENOENT) {
    return std::nullopt;
  }
  if (exists && !S_ISREG(old.st_mode)) {
    throw Error(
        fmt::format("cannot replace {}: it is not a regular file; move it away", escaped(path)));
  }
  if (!exists || ::faccessat(directory, name.c_str(), W_OK, 0) != 0) {
    fail_locally("write", path);
  }
  return old;
}

void sync_directory(int directory, const std::string& path) {
  const Fd readable(::openat(directory, ".", O_RDONLY | O_CLOEXEC));
  if (readable && ::fsync(readable.get()) != 0 && errno != EINVAL) {
    fail_locally("write", path);
  }
}

}  // namespace rdmarpc::nfs3
