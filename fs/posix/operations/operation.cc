#include "fs/posix/operations/operation.h"

#include "fs/posix/users/guest.h"

namespace rdmarpc::fs::posix {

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

// The owner may read and write whatever the mode: the client checked that when the file was opened.

bool Operation::is_known_to_be_readable(const File& file) const {
  return !S_ISREG(file.stat.stx_mode) || owns(file.stat) ||
         file.node->was_readable(caller_, file.stat) ||
         files_.creators().is_creator(file.node->id(), caller_.uid);
}

int Operation::reader_at_once(const File& file) const {
  const int fd = file.node->open_reader();
  const bool is_ready = fd >= 0 && is_known_to_be_readable(file) &&
                        files_.residency().keeps_atime(file.stat) &&
                        file.node->is_resident(file.stat);
  return is_ready ? fd : -1;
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
    file.node->set_readable(caller_, file.stat);
  }
  fd = file.node->open_reader();
  if (fd < 0) {
    status = co_await file.node->reader(context_, fd);
    files_.nodes().make_room();
  }
  co_return status;
}

Task<Errc> Operation::writer(const File& file, int& fd) const {
  // A descriptor from before the file got such an attribute would still write.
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
