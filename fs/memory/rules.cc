#include "fs/memory/rules.h"

#include <sys/stat.h>

namespace rdmarpc::fs::memory {
namespace {

using How = SetTime::How;

// Without the group's execute bit, the set-group-id bit gives no rights.
uint32_t set_id_bits(uint32_t mode) {
  return mode & ((mode & S_IXGRP) != 0 ? S_ISUID | S_ISGID : S_ISUID);
}

void apply_time(Time& time, const SetTime& wanted, Time now) {
  if (wanted.how != How::keep) {
    time = wanted.how == How::now ? now : wanted.time;
  }
}

// To chown(2), an id of all ones means that it stays.
uint32_t new_id(const std::optional<uint32_t>& wanted, uint32_t current) {
  return wanted == UINT32_MAX ? current : wanted.value_or(current);
}

}  // namespace

bool may_set_group_id(const Credentials& caller, const Attributes& file) {
  return caller.is_root() || caller.is_in_group(file.gid);
}

bool may_write(const Credentials& caller, const Inode& file) {
  return caller.owns(file.attributes.uid) || file.permits(caller, Permission::write);
}

Errc check_new_attributes(const Credentials& caller, const Inode& inode,
                          const NewAttributes& wanted) {
  const Attributes& file = inode.attributes;
  if (wanted.size && !may_write(caller, inode)) {
    return Errc::access_denied;
  }
  const uint32_t gid = new_id(wanted.gid, file.gid);
  if (!caller.is_root() &&
      (new_id(wanted.uid, file.uid) != file.uid || (gid != file.gid && !caller.is_in_group(gid)))) {
    return Errc::not_permitted;
  }
  // Whoever may write may set both times to now, and the mtime alone along with the size.
  const bool touches =
      wanted.mtime.how == How::now &&
      (wanted.atime.how == How::now || (wanted.size && wanted.atime.how == How::keep));
  const bool sets_times = wanted.atime.how != How::keep || wanted.mtime.how != How::keep;
  if ((wanted.mode || wanted.uid || wanted.gid || (sets_times && !touches)) &&
      !caller.owns(file.uid)) {
    return Errc::not_permitted;
  }
  return touches && !may_write(caller, inode) ? Errc::access_denied : Errc::ok;
}

void apply_attributes(const Credentials& caller, Inode& inode, const NewAttributes& wanted,
                      Time now) {
  Attributes& file = inode.attributes;
  if (wanted.uid || wanted.gid) {
    file.uid = new_id(wanted.uid, file.uid);
    file.gid = new_id(wanted.gid, file.gid);
    file.mode &= file.type == FileType::directory ? ~0U : ~set_id_bits(file.mode);
  }
  if (wanted.mode && file.type != FileType::symlink) {
    file.mode = *wanted.mode & (may_set_group_id(caller, file) ? 07777 : 07777 & ~S_ISGID);
    if (inode.acls) {
      inode.acls->access.set_mode(file.mode);
    }
  }
  apply_time(file.atime, wanted.atime, now);
  apply_time(file.mtime, wanted.mtime, now);
  // Someone who may change nothing must not be able to move the ctime by asking for nothing.
  if (wanted.mode || wanted.uid || wanted.gid || wanted.atime.how != How::keep ||
      wanted.mtime.how != How::keep) {
    file.ctime = now;
  }
}

void clear_set_id_after_write(const Credentials& caller, Attributes& file) {
  if (!caller.is_root()) {
    file.mode &= ~set_id_bits(file.mode);
  }
}

Attributes first_attributes(const Credentials& caller, const Attributes& directory,
                            const NewFile& wanted) {
  const bool is_directory = wanted.type == FileType::directory;
  const bool inherits_group = (directory.mode & S_ISGID) != 0;
  Attributes made{.type = wanted.type,
                  .mode = wanted.attributes.mode.value_or(is_directory ? 0700 : 0600) & 07777,
                  .uid = caller.uid,
                  .gid = inherits_group ? directory.gid : caller.gid};
  if (caller.is_root()) {
    made.uid = new_id(wanted.attributes.uid, made.uid);
    made.gid = new_id(wanted.attributes.gid, made.gid);
  }
  if (wanted.type == FileType::symlink) {
    made.mode = 0777;
  } else if (is_directory && inherits_group) {
    made.mode |= S_ISGID;
  } else if (!may_set_group_id(caller, made)) {
    made.mode &= ~uint32_t{S_ISGID};
  }
  if (wanted.type == FileType::block || wanted.type == FileType::character) {
    made.device = wanted.device;
  }
  return made;
}

Acls first_acls(const Inode& directory, const Attributes& file) {
  if (!directory.acls || !directory.acls->defaults || file.type == FileType::symlink) {
    return {Acl::from_mode(file.mode)};
  }
  Acls acls{*directory.acls->defaults};
  acls.access.set_mode(acls.access.mode() & file.mode);
  if (file.type == FileType::directory) {
    acls.defaults = directory.acls->defaults;
  }
  return acls;
}

Errc check_removal(const Credentials& caller, const Inode& directory, const Attributes& file) {
  if (!directory.permits(caller, Permission::write)) {
    return Errc::access_denied;
  }
  const bool sticky = (directory.attributes.mode & S_ISVTX) != 0;
  return sticky && !caller.owns(directory.attributes.uid) && !caller.owns(file.uid)
             ? Errc::not_permitted
             : Errc::ok;
}

bool may_link(const Credentials& caller, const Inode& inode) {
  const Attributes& file = inode.attributes;
  return caller.owns(file.uid) || (file.type == FileType::regular && set_id_bits(file.mode) == 0 &&
                                   inode.permits(caller, Permission::read | Permission::write));
}

}  // namespace rdmarpc::fs::memory
