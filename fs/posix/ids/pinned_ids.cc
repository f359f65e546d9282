#include "fs/posix/ids/pinned_ids.h"

#include <linux/fs.h>
#include <sodium.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/log.h"
#include "fs/posix/open_files/owner_open.h"
#include "fs/posix/users/identity.h"
#include "rdmarpc/xdr.h"

namespace rdmarpc::fs::posix {
namespace {

// The exported directory gets this number if its own inode number may change.
constexpr uint64_t made_up_root_number = 0xffff'fffe;

struct Marks {
  uint64_t lasting = 0;  ///< This is birth_mark(), or state_mark() if that is 0.
  uint64_t cached = 0;   ///< It stands for the file's FUSE node.
};

uint64_t random_mark() {
  uint64_t value = 0;
  randombytes_buf(&value, sizeof value);
  return value;
}

// FUSE servers count their nodes anew on each mount. Each mount has a directory in sysfs, whose
// inode number is not used again until the next boot and is the same in every mount namespace.
uint64_t instance_of_mount(const FileStat& root) {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  const std::string directory =
      fmt::format("/sys/class/bdi/{}:{}{}", root.stx_dev_major, root.stx_dev_minor,
                  root.stx_dev_major == 0 ? "" : "-fuseblk");
  struct stat found{};
  return !boot.empty() && ::stat(directory.c_str(), &found) == 0 ? digest_of({found.st_ino}, boot)
                                                                 : random_mark();
}

uint64_t bits_of(statx_timestamp time) { return static_cast<uint64_t>(nanoseconds(time)); }

}  // namespace

uint64_t number_from_tag(const FileId& id) {
  const std::string_view tag(reinterpret_cast<const char*>(id.tag.data()), id.tag_size);
  return digest_of({id.kind == tag_kind::birth_time ? id.inode : 0}, tag);
}

PinnedIds::PinnedIds(const KernelIds& kernel, const Opened& root, const MountTraits& mount,
                     bool lasting_numbers, const std::string& path)
    : kernel_(kernel),
      mount_(mount),
      lasting_numbers_(lasting_numbers),
      mount_instance_(instance_of_mount(root.stat)),
      pins_(path) {
  InspectedFile top{root.fd.get(), root.stat};
  find_key(top);
  root_key_ = top.key;
  const bool keeps_number = lasting_numbers || top.node == 1;
  root_ = {.inode = keeps_number ? root.stat.stx_ino : made_up_root_number,
           .kind = tag_kind::marks};
  for (const BirthSource births :
       {BirthSource::statx_time, BirthSource::ntfs_time, BirthSource::generation}) {
    if (uint64_t mark = 0; !failed(birth_mark(top, births, mark)) && mark != 0) {
      birth_source_ = births;
      return;
    }
  }
  // mergerfs tells a generation only to root and to the file's owner.
  if (uint64_t unused = 0; ::ioctl(top.fd, FS_IOC_GETVERSION, &unused) != 0 && errno == EPERM) {
    birth_source_ = BirthSource::generation;
  }
}

Errc PinnedIds::find_key(InspectedFile& file) const {
  if (!mount_.fuse) {
    const FileStat& stat = file.stat;
    file.key = fmt::format("{}:{} {}", stat.stx_dev_major, stat.stx_dev_minor, stat.stx_ino);
    return Errc::ok;
  }
  const Errc status = kernel_.handle_of(file.fd, file.key);
  if (std::array<uint32_t, 3> words{}; file.key.size() >= sizeof words) {
    std::memcpy(words.data(), file.key.data(), sizeof words);
    file.node = uint64_t{words[0]} << 32 | words[1];
    file.node_generation = words[2];
  }
  return status;
}

Errc PinnedIds::inspect(InspectedFile& file, bool thorough) {
  Errc status = stat_of(file.fd, file.stat);
  status = failed(status) ? status : find_key(file);
  if (failed(status)) {
    return status;
  }
  file.pin = pins_.find(file.key);
  if (!file.pin || mount_.layered) {
    return Errc::ok;
  }
  // Most FUSE nodes stand for a path, whose file can be replaced below the mount. On mergerfs, a
  // directory changes its number when it is renamed, and its birth mark when mergerfs copies it to
  // another of its underlying file systems.
  bool same = file.pin->inode == file.stat.stx_ino;
  if (!same || (thorough && !S_ISDIR(file.stat.stx_mode))) {
    uint64_t birth = 0;
    if (status = birth_mark(file, birth_source_, birth); failed(status)) {
      return status;
    }
    same = birth != 0 && file.pin->birth != 0 ? birth == file.pin->birth : same;
  }
  if (!same) {
    pins_.remove(file.key);
    file.pin.reset();
  }
  return Errc::ok;
}

uint64_t PinnedIds::number_without_pin(const InspectedFile& file) const {
  FileId id;
  return lasting_numbers_ || mount_.fuse || failed(kernel_.identify(file.fd, file.stat, id))
             ? file.stat.stx_ino
             : number_from_tag(id);
}

// FUSE asks that a node and its generation never be used twice. A server that names its nodes by
// their addresses in memory, with no generation, breaks that rule.
bool PinnedIds::has_unique_node(const InspectedFile& file) const {
  const bool is_address =
      file.node > UINT32_MAX && file.node != file.stat.stx_ino && file.node_generation == 0;
  return !mount_.layered && !is_address;
}

Errc PinnedIds::birth_mark(const InspectedFile& file, BirthSource births, uint64_t& mark) const {
  const FileStat& stat = file.stat;
  mark = 0;
  uint64_t birth = 0;
  std::string path;
  Errc status = Errc::ok;
  if (mount_.fuse && !lasting_numbers_) {
    return Errc::ok;
  }
  if (births == BirthSource::statx_time && (stat.stx_mask & STATX_BTIME) != 0) {
    wait_past_birth_time(stat);
    birth = bits_of(stat.stx_btime);
    if (!lasting_numbers_ && S_ISDIR(stat.stx_mode)) {
      // After a remount, a directory from the same tick could have this one's number.
      std::error_code too_long;
      path = std::filesystem::read_symlink(ProcPath(file.fd).c_str(), too_long);
    }
  } else if (births == BirthSource::ntfs_time) {
    status = status_of(
        ::getxattr(ProcPath(file.fd).c_str(), "system.ntfs_crtime", &birth, sizeof birth));
  } else if (births == BirthSource::generation &&
             (S_ISREG(stat.stx_mode) || S_ISDIR(stat.stx_mode))) {
    Fd opened = reopen(file.fd, O_RDONLY);
    if (!opened && errno == EACCES && !acts_as_callers() && stat.stx_uid == ::geteuid()) {
      reopen_in_user_namespace(file.fd, O_RDONLY, opened);
      errno = EACCES;
    }
    // The request is declared with a long, but file systems fill in an int.
    std::array<uint32_t, 2> words{};
    status = status_of(opened ? ::ioctl(opened.get(), FS_IOC_GETVERSION, words.data()) : -1);
    birth = words[0];
  } else if (file.node == stat.stx_ino) {
    // This FUSE server uses inode numbers as node ids, so its generations are stable.
    birth = file.node_generation;
  }
  if (!failed(status) && birth != 0) {
    mark = digest_of({1, birth}, path);
  }
  return status == Errc::try_later ? status : Errc::ok;
}

// A file gets this mark only if its ctime is older than `coarsest_tick`, so that any file which
// later reuses its number has a later ctime.
uint64_t PinnedIds::state_mark(const InspectedFile& file) const {
  const FileStat& stat = file.stat;
  return lasting_numbers_ && nanoseconds(stat.stx_ctime) < file_clock() - coarsest_tick
             ? digest_of({2, bits_of(stat.stx_ctime), bits_of(stat.stx_mtime), stat.stx_size,
                          stat.stx_mode})
             : 0;
}

uint64_t PinnedIds::node_mark(const InspectedFile& file) const {
  return has_unique_node(file) ? digest_of({3, mount_instance_}, file.key) : 0;
}

std::vector<FileId> PinnedIds::pin(const InspectedFile& file, uint64_t birth,
                                   std::vector<FileId> ids) {
  return pins_.add(file.key, file.fd, {file.stat.stx_ino, birth, std::move(ids)});
}

Errc PinnedIds::number_of(int fd, uint64_t& number) {
  InspectedFile file{fd};
  const Errc status = inspect(file, false);
  if (!failed(status)) {
    const bool has_id = file.pin && !file.pin->ids.empty();
    number = is_root(file) ? root_.inode
             : has_id      ? file.pin->ids[0].inode
                           : number_without_pin(file);
  }
  return status;
}

Errc PinnedIds::identify(int fd, FileId& id) {
  InspectedFile file{fd};
  if (const Errc status = inspect(file, true); failed(status)) {
    return status;
  }
  if (is_root(file) || (file.pin && !file.pin->ids.empty())) {
    id = is_root(file) ? root_ : file.pin->ids[0];
    return Errc::ok;
  }
  uint64_t birth = 0;
  if (const Errc status = birth_mark(file, birth_source_, birth); failed(status)) {
    return status;
  }
  Marks marks{.lasting = birth};
  if (birth == 0) {
    marks = {state_mark(file), has_unique_node(file) ? node_mark(file) : random_mark()};
  }
  id = {.inode = number_without_pin(file), .kind = tag_kind::marks, .tag_size = sizeof marks};
  xdr::Encoder(id.tag)(marks);
  id = pin(file, birth, {id}).at(0);
  return Errc::ok;
}

Errc PinnedIds::check(const FileId& id, int fd) {
  InspectedFile file{fd};
  if (const Errc status = inspect(file, true); failed(status)) {
    return status;
  }
  if (id == root_ || (file.pin && std::ranges::count(file.pin->ids, id) != 0)) {
    return id != root_ || is_root(file) ? Errc::ok : Errc::not_found;
  }
  if (id.inode != number_without_pin(file)) {
    return Errc::not_found;
  }
  if (id.kind != tag_kind::marks) {
    FileId own;
    const Errc status = kernel_.identify(fd, file.stat, own);
    const bool same = own.tag == id.tag && (!mount_.fuse || is_root(file) || has_unique_node(file));
    return failed(status) || same ? status : Errc::not_found;
  }
  uint64_t birth = 0;
  if (const Errc status = birth_mark(file, birth_source_, birth); failed(status)) {
    return status;
  }
  Marks marks;
  xdr::Decoder{std::span<const std::byte>(id.tag)}(marks);
  const auto is = [](uint64_t given, uint64_t mark) { return given != 0 && given == mark; };
  if (!is(marks.lasting, birth) && !is(marks.lasting, state_mark(file)) &&
      !is(marks.cached, node_mark(file))) {
    // A generation can be had only from a file that we may read.
    const bool unknown =
        birth_source_ == BirthSource::generation && birth == 0 && marks.cached == 0;
    return unknown && check_access(fd, R_OK) == Errc::access_denied ? Errc::access_denied
                                                                    : Errc::not_found;
  }
  pin(file, birth, {id});
  return Errc::ok;
}

void PinnedIds::linked(const FileId& id, int original, int link) {
  InspectedFile first{original};
  InspectedFile second{link};
  if (uint64_t birth = 0; !failed(inspect(first, false)) && !failed(inspect(second, false)) &&
                          same_file(first.stat, second.stat) &&
                          !failed(birth_mark(second, birth_source_, birth))) {
    pin(second, birth, {id});
  }
}

void PinnedIds::hold(int directory) {
  InspectedFile file{directory};
  if (uint64_t birth = 0; !failed(inspect(file, false)) && !file.pin &&
                          !failed(birth_mark(file, birth_source_, birth))) {
    pin(file, birth, {});
  }
}

void PinnedIds::release(int fd) {
  // FUSE may refuse the attributes of a deleted file, and its key needs none.
  InspectedFile file{fd};
  if ((mount_.fuse || !failed(stat_of(fd, file.stat))) && !failed(find_key(file))) {
    pins_.remove(file.key);
  }
}

}  // namespace rdmarpc::fs::posix
