#include "programs/nfs3/server/request.h"

#include <climits>

#include "programs/nfs3/server/guest.h"
#include "programs/nfs3/server/restricted_handle.h"

namespace rdmarpc::nfs3 {
namespace {

constexpr std::string_view needs_port =
    "the export is 'secure', and the port is not reserved; connect as root, or export 'insecure'";
constexpr std::string_view needs_handle =
    "the export is 'secure', and the client has not mounted it over TCP from a reserved port; "
    "mount as root, or export 'insecure'";
constexpr std::string_view needs_owner =
    "only the daemon's own user may change files, unless the export has all_squash";
constexpr std::string_view needs_proof =
    "only the daemon's own user may change files, and without a reserved port a caller is "
    "anonymous; mount as root, or export 'insecure' or 'all_squash'";

}  // namespace

NfsStat check_name(const std::string& name) {
  if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return NfsStat::acces;
  }
  return name.size() > NAME_MAX ? NfsStat::nametoolong : NfsStat::ok;
}

NfsStat Request::enter(const ExportTable& exports, uint64_t export_id, Intent intent,
                       bool full_handle) {
  shortcuts_ = &exports.shortcuts();
  epoch_ = shortcuts_->epoch();
  export_ = exports.find(export_id);
  if (!export_) {
    return NfsStat::stale;
  }
  const ExportOptions& options = export_->options();
  const Peer& peer = call_.peer();
  if (!export_->allows(peer.address())) {
    refusal_ = "the export does not allow that address";
    return NfsStat::acces;
  }
  proof_ = proof_of(peer, options, full_handle);
  if (proof_ == Proof::none && options.is_secure()) {
    refusal_ = peer.traits().is_rdma ? needs_handle : needs_port;
    return NfsStat::perm;
  }
  if (intent == Intent::change && options.read_only) {
    return NfsStat::rofs;
  }
  volume_ = export_->volume();
  const NfsStat status =
      volume_ ? identify_caller(options, call_, proof_, caller_) : NfsStat::jukebox;
  if (!failed(status) && intent == Intent::change && caller_.guest) {
    refusal_ = proof_ == Proof::none ? needs_proof : needs_owner;
    return NfsStat::acces;
  }
  return status;
}

NfsStat Request::check_guest(const File& file, int mode) const {
  return caller_.guest ? check_guest_access(caller_, file.fd(), file.stat, mode) : NfsStat::ok;
}

NfsStat Request::open(const Handle& handle, File& file, PostOpAttributes& attributes) const {
  if (const std::optional<uint64_t> id = export_id_of_any(handle); id != export_->id()) {
    return id ? NfsStat::xdev : NfsStat::badhandle;
  }
  const NfsStat status =
      volume_->open(is_restricted(handle) ? counterpart_of(handle, volume_->key()) : handle, file);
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
  NfsStat status = check_guest(directory, X_OK);
  if (!failed(status)) {
    status = as_caller([&] { return tree.open_child(directory.fd(), step, found); });
  }
  if (!failed(status) && up) {
    // The directory may have been moved out since it was checked.
    bool sure = false;
    status = tree.contains(found.fd.get(), found.stat, sure);
  }
  return failed(status) ? status : volume_->adopt(directory, name, std::move(found), false, child);
}

// In both, the owner passes whatever the mode: the client checked that when the file was opened.

NfsStat Request::reader(const File& file, int& fd) const {
  if (S_ISREG(file.stat.stx_mode) && !owns(file.stat) &&
      !file.node->was_readable(caller_, file.stat) &&
      !volume_->creators().is_creator(file.node->id(), caller_.uid)) {
    const NfsStat status = as_caller([&] {
      const NfsStat readable = check_access(file.fd(), R_OK);
      if (caller_.guest) {
        return failed(readable) ? readable : check_guest(file, R_OK);
      }
      // A client must read a program to run it.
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
  // A descriptor from before the file got such an attribute would still write.
  if (S_ISREG(file.stat.stx_mode) && (file.stat.stx_attributes & write_restricting) != 0) {
    return NfsStat::perm;
  }
  if (S_ISREG(file.stat.stx_mode) && !owns(file.stat) &&
      !volume_->creators().is_creator(file.node->id(), caller_.uid)) {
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
