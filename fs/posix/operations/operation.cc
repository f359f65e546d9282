#include "fs/posix/operations/operation.h"

#include "fs/posix/acl_attribute.h"
#include "fs/posix/users/guest.h"

namespace rdmarpc::fs::posix {
namespace {

// The result owns nothing, so threads share no reference count.
std::shared_ptr<const Acl> no_acl() {
  static const Acl none;
  return {std::shared_ptr<const Acl>(), &none};
}

}  // namespace

Errc Operation::check_guest(const File& file, int mode) const {
  return caller_.guest ? check_guest_access(caller_, file.fd(), file.stat, mode) : Errc::ok;
}

Task<Errc> Operation::open(FileRef& ref, File& file, Use use, bool as_directory) const {
  const Errc status = co_await files_.open(context_, ref.id, use, file);
  if (failed(status)) {
    ref.attributes.reset();
    co_return status;
  }
  ref.attributes = attributes_of(file.stat);
  co_return as_directory && !file.node->is_directory() ? Errc::not_directory : Errc::ok;
}

Task<Errc> Operation::open_to_read(FileRef& ref, File& file, int& fd) const {
  const Errc status = co_await open(ref, file);
  if (failed(status)) {
    co_return status;
  }
  co_return co_await reader(file, fd);
}

Task<Errc> Operation::open_to_write(FileRef& ref, File& file, int& fd) const {
  const Errc status = co_await open(ref, file, Use::change);
  if (failed(status)) {
    co_return status;
  }
  co_return co_await writer(file, fd);
}

Errc Operation::borrow(FileRef& ref, File& file) const {
  const Errc status = files_.borrow(ref.id, file);
  ref.attributes = failed(status) ? std::nullopt : std::optional(attributes_of(file.stat));
  return status;
}

Errc Operation::find(const File& directory, const std::string& name, File& child) const {
  const Tree& tree = files_.tree();
  const bool up = name == "..";
  const char* step = up && tree.is_root(directory.stat) ? "." : name.c_str();
  Opened found;
  Errc status = check_guest(directory, X_OK);
  if (!failed(status)) {
    status = as_caller([&] { return tree.open_child(directory.fd(), step, found); });
  }
  if (!failed(status) && up) {
    // The directory may have been moved out since it was checked.
    bool sure = false;
    status = tree.contains(found.fd.get(), found.stat, sure);
  }
  return failed(status) ? status : files_.adopt(directory, name, std::move(found), false, child);
}

std::shared_ptr<const Acl> Operation::known_acl(const File& file) const {
  if (std::shared_ptr<const Acl> acl = file.node->acl(file.stat)) {
    return acl;
  }
  const bool has_none =
      files_.index().had_no_acl(file.node->id().inode, nanoseconds(file.stat.stx_ctime));
  return has_none ? no_acl() : nullptr;
}

void Operation::learn_acl(const File& file) const {
  // Within one tick of the file system's clock, the ACL could change and the ctime not.
  std::optional<Acl> acl;
  if (!files_.residency().has_attributes_in_memory() ||
      nanoseconds(file.stat.stx_ctime) >= file_clock() - coarsest_tick || known_acl(file) ||
      failed(read_acl(file.fd(), AclKind::access, acl))) {
    return;
  }
  if (!acl) {
    files_.index().note_no_acl(file.node->id().inode, nanoseconds(file.stat.stx_ctime));
  }
  file.node->keep_acl(acl ? std::make_shared<const Acl>(std::move(*acl)) : no_acl(), file.stat);
}

std::optional<bool> Operation::known_right(const Credentials& identity, const File& file,
                                           int mode) const {
  const bool is_owner = identity.uid == file.stat.stx_uid && !may_be_unmapped_id(identity.uid);
  const std::shared_ptr<const Acl> acl =
      is_owner || identity.is_root() ? no_acl() : known_acl(file);
  if (!acl || (may_be_unmapped_id(nobody) && !identity.guest && !is_owner)) {
    return std::nullopt;  // In a user namespace, only the kernel knows whose file it is.
  }
  return acl_permits(identity, file.stat, *acl, mode);
}

bool Operation::is_known_to_permit(const File& file, int mode) const {
  return known_right(caller_, file, mode).value_or(false) &&
         (!caller_.guest || known_right(own_credentials(), file, mode).value_or(false));
}

bool Operation::is_checked_from_memory(const File& file) const {
  return file.stat.stx_uid == own_credentials().uid || known_acl(file) != nullptr;
}

Errc Operation::check_at_once(const File& file, int mode) const {
  // Not even root, or an ACL, can run a file that has no execute bit.
  if (mode == X_OK && S_ISREG(file.stat.stx_mode) && (file.stat.stx_mode & 0111) == 0) {
    return Errc::access_denied;
  }
  if (!is_checked_from_memory(file)) {
    return Errc::try_later;
  }
  if (has_servers_ids()) {
    return check_access(file.fd(), mode);
  }
  const std::optional<bool> right = known_right(caller_, file, mode);
  if (right != true) {
    return right ? Errc::access_denied : Errc::try_later;
  }
  // A restriction on everyone, such as a read-only mount, applies to the server too.
  const Errc status = check_access(file.fd(), mode);
  return status == Errc::access_denied && !caller_.guest ? Errc::try_later : status;
}

// The owner may read and write whatever the mode: the client checked that when the file was opened.

bool Operation::is_known_to_be_readable(const File& file) const {
  return !S_ISREG(file.stat.stx_mode) || owns(file.stat) || is_known_to_permit(file, R_OK) ||
         files_.creators().is_creator(file.node->id(), caller_.uid);
}

int Operation::reader_at_once(const File& file) const {
  const Residency& residency = files_.residency();
  if (!S_ISREG(file.stat.stx_mode) || !residency.keeps_atime(file.stat) ||
      !is_known_to_be_readable(file)) {
    return -1;
  }
  int fd = file.node->open_reader();
  if (file.stat.stx_size <= Residency::small_file) {
    if (fd < 0 && is_checked_from_memory(file) && files_.nodes().has_room_at_once()) {
      fd = file.node->try_reader();
    }
    if (fd >= 0) {
      file.node->check_residency(residency, fd, file.stat);
    }
  }
  return fd >= 0 && file.node->is_resident(file.stat) ? fd : -1;
}

Task<Errc> Operation::reader(const File& file, int& fd) const {
  Errc status = Errc::ok;
  if (!is_known_to_be_readable(file)) {
    status = as_caller([&] {
      const Errc readable = check_access(file.fd(), R_OK);
      if (caller_.guest) {
        return failed(readable) ? readable : check_guest(file, R_OK);
      }
      // A client must read a program to run it.
      return readable == Errc::access_denied ? check_access(file.fd(), X_OK) : readable;
    });
    if (failed(status)) {
      co_return status;
    }
  }
  fd = file.node->open_reader();
  if (fd < 0) {
    status = co_await file.node->reader(context_, fd);
    files_.nodes().make_room();
  }
  co_return status;
}

Task<Errc> Operation::writer(const File& file, int& fd) const {
  // A cached descriptor could still write to a file that has since become append-only, immutable or
  // verity-protected.
  if (S_ISREG(file.stat.stx_mode) && (file.stat.stx_attributes & write_restricting) != 0) {
    co_return Errc::not_permitted;
  }
  Errc status = Errc::ok;
  if (S_ISREG(file.stat.stx_mode) && !owns(file.stat) &&
      !files_.creators().is_creator(file.node->id(), caller_.uid)) {
    status = as_caller([&] { return check_access(file.fd(), W_OK); });
    if (failed(status)) {
      co_return status;
    }
  }
  fd = file.node->open_writer();
  if (fd < 0) {
    status = co_await file.node->writer(context_, fd);
    files_.nodes().make_room();
  }
  co_return status;
}

}  // namespace rdmarpc::fs::posix
