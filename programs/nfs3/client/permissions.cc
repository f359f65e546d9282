#include "programs/nfs3/client/permissions.h"

#include <sys/stat.h>

#include <fstream>

#include "fs/posix/acl_attribute.h"
#include "programs/nfs3/acl_lists.h"
#include "programs/nfs3/client/copy.h"

namespace rdmarpc::nfs3 {
namespace {

using fs::posix::AclKind;

/// Without its entry a named user counts as a member of the group or among the others, and so do
/// the members of a named group. So an entry that grants less than the group's or the others' bits
/// must reduce those bits.
uint32_t mode_within(const fs::Acl& acl) {
  const unsigned mask = acl.mask.value_or(7);
  unsigned group = acl.owning_group & mask;
  unsigned others = acl.others;
  for (const auto& [uid, granted] : acl.users) {
    group &= granted;
    others &= granted & mask;
  }
  for (const auto& [gid, granted] : acl.groups) {
    others &= granted & mask;
  }
  return acl.owner << 6 | group << 3 | others;
}

/// umask(2) cannot read without writing, which other threads would notice.
uint32_t umask_of_process() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (uint32_t mask = 0; word == "Umask:" && status >> std::oct >> mask) {
      return mask;
    }
  }
  return 077;
}

}  // namespace

bool is_extended(const fs::Acls& acls) { return !acls.access.is_minimal() || acls.defaults; }

fs::Acl inherited_acl(fs::Acl old, bool same_group) {
  if (!same_group) {
    old.others &= old.owning_group & old.mask.value_or(7);
    old.owning_group = 0;
  }
  return old;
}

fs::Acl within_umask(fs::Acl acl) {
  const uint32_t allowed = ~umask_of_process();
  // Linux disregards the named entries under an empty mask, also those that deny something.
  if (const uint32_t mode = acl.mode() & allowed; (mode & S_IRWXG) != 0) {
    acl.set_mode(mode);
    return acl;
  }
  return fs::Acl::from_mode(mode_within(acl) & allowed);
}

uint32_t Permissions::give(const fs::Acls& wanted) {
  return is_extended(wanted) ? give_exactly(wanted) : wanted.access.mode();
}

uint32_t Permissions::give_exactly(const fs::Acls& wanted) {
  const uint32_t mode = mode_within(wanted.access);
  if (is_extended(wanted)) {
    const std::string failure = write(wanted);
    if (failure.empty()) {
      return wanted.access.mode();
    }
    log(LogLevel::warning, "{} gets the mode {:03o} in place of its ACL: {}", escaped(path()), mode,
        failure);
  }
  // The mode would activate the entries that the file inherited from its directory.
  if (is_extended(read())) {
    if (const std::string failure = write({fs::Acl::from_mode(mode)}); !failure.empty()) {
      throw Error(
          fmt::format("cannot remove the inherited ACL of {}: {}", escaped(path()), failure));
    }
  }
  return mode;
}

fs::Acls LocalPermissions::read() {
  struct stat file{};
  std::optional<fs::Acl> access;
  std::optional<fs::Acl> defaults;
  if (::fstat(fd_, &file) != 0 || failed(read_acl(fd_, AclKind::access, access)) ||
      (S_ISDIR(file.st_mode) && failed(read_acl(fd_, AclKind::defaults, defaults)))) {
    fail_locally("read the ACL of", path_);
  }
  return {access.value_or(fs::Acl::from_mode(file.st_mode)), std::move(defaults)};
}

std::string LocalPermissions::write(const fs::Acls& acls) {
  struct stat file{};
  const fs::Acl* const defaults = acls.defaults ? &*acls.defaults : nullptr;
  if (::fstat(fd_, &file) != 0 || failed(write_acl(fd_, AclKind::access, &acls.access)) ||
      (S_ISDIR(file.st_mode) && failed(write_acl(fd_, AclKind::defaults, defaults)))) {
    return errno_text(errno);
  }
  return "";
}

uint32_t RemotePermissions::parts() const {
  const bool is_directory = file_.attributes.type == FileType::directory;
  return AclLists::access_entries | (is_directory ? AclLists::default_entries : 0);
}

fs::Acls RemotePermissions::read() {
  fs::Acls acls{fs::Acl::from_mode(file_.attributes.mode)};
  if (!remote_.offers_acls()) {
    return acls;
  }
  const auto result = remote_.attempt(proc::getacl, {file_.handle, parts()});
  if (result->status == NfsStat::notsupp) {
    return acls;
  }
  remote_.require("read the ACL of", result->status);
  std::optional<fs::NewAcls> given = from_wire(result->ok);
  if (!given) {
    log(LogLevel::warning, "the ACL of {} is not valid, so only the owner's rights are kept",
        escaped(path()));
    return {fs::Acl::from_mode(file_.attributes.mode & S_IRWXU)};
  }
  if (given->access.how == fs::SetAcl::How::given) {
    acls.access = std::move(given->access.acl);
  }
  if (given->defaults.how == fs::SetAcl::How::given) {
    acls.defaults = std::move(given->defaults.acl);
  }
  return acls;
}

std::string RemotePermissions::write(const fs::Acls& acls) {
  if (!remote_.offers_acls()) {
    return "the server does not offer NFSACL";
  }
  fs::Attributes owners;
  owners.uid = file_.attributes.uid;
  owners.gid = file_.attributes.gid;
  const std::optional<AclLists> lists = to_wire(acls, owners, parts());
  if (!lists) {
    return "it has more entries than NFSACL carries";
  }
  const NfsStat status = remote_.attempt(proc::setacl, {file_.handle, *lists})->status;
  if (status == NfsStat::jukebox) {
    remote_.require("write", status);
  }
  return failed(status) ? status_text(status) : "";
}

}  // namespace rdmarpc::nfs3
