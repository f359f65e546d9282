#include "fs/posix/operations/operation.h"

#include "fs/posix/users/guest.h"

namespace rdmarpc::fs::posix {

Errc Operation::check_guest(const File& file, int mode) const {
  return caller_.guest ? check_guest_access(caller_, file.fd(), file.stat, mode) : Errc::ok;
}

Errc Operation::open(FileRef& ref, File& file) const {
  const Errc status = may_block() ? files_.open(ref.id, file) : files_.borrow(ref.id, file);
  ref.attributes = failed(status) ? std::nullopt : std::optional(attributes_of(file.stat));
  return status;
}

Errc Operation::open_directory(FileRef& ref, File& file) const {
  const Errc status = open(ref, file);
  return failed(status) || file.node->is_directory() ? status : Errc::not_directory;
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

// In both, the owner passes whatever the mode: the client checked that when the file was opened.

Errc Operation::reader(const File& file, int& fd) const {
  if (S_ISREG(file.stat.stx_mode) && !owns(file.stat) &&
      !file.node->was_readable(caller_, file.stat) &&
      !files_.creators().is_creator(file.node->id(), caller_.uid)) {
    if (!may_block()) {
      return Errc::try_later;
    }
    const Errc status = as_caller([&] {
      const Errc readable = check_access(file.fd(), R_OK);
      if (caller_.guest) {
        return failed(readable) ? readable : check_guest(file, R_OK);
      }
      // A client must read a program to run it.
      return readable == Errc::access_denied ? check_access(file.fd(), X_OK) : readable;
    });
    if (failed(status)) {
      return status;
    }
    file.node->set_readable(caller_, file.stat);
  }
  if (may_block()) {
    return file.node->reader(fd);
  }
  fd = file.node->open_reader();
  const bool is_ready =
      fd >= 0 && files_.residency().keeps_atime(file.stat) && file.node->is_resident(file.stat);
  return is_ready ? Errc::ok : Errc::try_later;
}

Errc Operation::writer(const File& file, int& fd) const {
  // A descriptor from before the file got such an attribute would still write.
  if (S_ISREG(file.stat.stx_mode) && (file.stat.stx_attributes & write_restricting) != 0) {
    return Errc::not_permitted;
  }
  if (S_ISREG(file.stat.stx_mode) && !owns(file.stat) &&
      !files_.creators().is_creator(file.node->id(), caller_.uid)) {
    if (const Errc status = as_caller([&] { return check_access(file.fd(), W_OK); });
        failed(status)) {
      return status;
    }
  }
  return file.node->writer(fd);
}

}  // namespace rdmarpc::fs::posix
