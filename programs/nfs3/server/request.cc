#include "programs/nfs3/server/request.h"

#include <climits>

namespace rdmarpc::nfs3 {

NfsStat check_name(const std::string& name) {
  if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return NfsStat::acces;
  }
  return name.size() > NAME_MAX ? NfsStat::nametoolong : NfsStat::ok;
}

bool from_reserved_port(const Peer& peer) {
  return peer.scheme() == "tcp" && peer.address().port() < IPPORT_RESERVED;
}

NfsStat Request::enter(const ExportTable& exports, uint64_t export_id, Intent intent) {
  shortcuts_ = &exports.shortcuts();
  epoch_ = shortcuts_->epoch();
  export_ = exports.find(export_id);
  if (!export_) {
    return NfsStat::stale;
  }
  const ExportOptions& options = export_->options();
  const Peer& peer = call_.peer();
  if (!export_->allows(peer.address())) {
    return NfsStat::acces;
  }
  // RDMA clients have no reserved ports. They needed one to get their first handle from MOUNT.
  if (options.secure && peer.scheme() == "tcp" && !from_reserved_port(peer)) {
    return NfsStat::perm;
  }
  if (intent == Intent::change && options.read_only) {
    return NfsStat::rofs;
  }
  volume_ = export_->volume();
  return volume_ ? identify_caller(options, call_.auth_sys(), caller_) : NfsStat::jukebox;
}

NfsStat Request::open(const Handle& handle, File& file, PostOpAttributes& attributes) const {
  if (const std::optional<uint64_t> id = export_id_of(handle); id != export_->id()) {
    return id ? NfsStat::xdev : NfsStat::badhandle;
  }
  const NfsStat status = volume_->open(handle, file);
  if (!failed(status)) {
    attributes = volume_->attributes(file.stat);
  }
  return status;
}

NfsStat Request::open_directory(const Handle& handle, File& file,
                                PostOpAttributes& attributes) const {
  const NfsStat status = open(handle, file, attributes);
  return failed(status) || file.node->is_directory() ? status : NfsStat::notdir;
}

NfsStat Request::open_parent(const Where& where, NfsStat for_dots, File& directory,
                             PostOpAttributes& attributes) const {
  if (const NfsStat status = open_directory(where.directory, directory, attributes);
      failed(status)) {
    return status;
  }
  return where.name == "." || where.name == ".." ? for_dots : check_name(where.name);
}

NfsStat Request::find(const File& directory, const std::string& name, File& child) const {
  const Tree& tree = volume_->tree();
  const bool up = name == "..";
  const char* step = up && tree.is_root(directory.stat) ? "." : name.c_str();
  Opened found;
  NfsStat status = as_caller([&] { return tree.open_child(directory.fd(), step, found); });
  if (!failed(status) && up) {
    // The directory may have been moved out since it was checked.
    status = tree.contains(found.fd.get(), found.stat);
  }
  return failed(status) ? status : volume_->adopt(directory, name, std::move(found), false, child);
}

// In both, the owner passes whatever the mode: the client checked that when the file was opened.

NfsStat Request::reader(const File& file, int& fd) const {
  if (S_ISREG(file.stat.stx_mode) && !owns(file.stat) &&
      !file.node->was_readable(caller_, file.stat)) {
    const NfsStat status = as_caller([&] {
      // A client must read a program to run it.
      const NfsStat readable = check_access(file.fd(), R_OK);
      return readable == NfsStat::acces ? check_access(file.fd(), X_OK) : readable;
    });
    if (failed(status)) {
      return status;
    }
    file.node->set_readable(caller_, file.stat);
  }
  return file.node->reader(fd);
}

NfsStat Request::writer(const File& file, int& fd) const {
  if (S_ISREG(file.stat.stx_mode) && !owns(file.stat)) {
    if (const NfsStat status = as_caller([&] { return check_access(file.fd(), W_OK); });
        failed(status)) {
      return status;
    }
  }
  return file.node->writer(fd);
}

void Request::grant_shortcut(const Handle& handle, const File& file, int reader) const {
  const Residency& residency = volume_->residency();
  Node& node = *file.node;
  // A directory's place, and the mount of a `mountpoint` export, are checked on every call.
  if (!residency.of_attributes() || node.is_directory() || export_->options().mountpoint) {
    return;
  }
  Shortcuts::Permit permit{epoch_, node.placed_until(), volume_->fsid(), node.fd()};
  if (reader >= 0 && residency.keeps_atime(file.stat) &&
      (owns(file.stat) || node.was_readable(caller_, file.stat))) {
    permit.reader = reader;
    permit.read_flags = residency.read_flags();
    permit.read_expiry = node.resident_until(residency, reader, file.stat);
  }
  shortcuts_->grant(call_, handle, file.stat, permit, node.anchor());
}

}  // namespace rdmarpc::nfs3
