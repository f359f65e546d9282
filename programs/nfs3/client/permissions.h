// Who may use a copy. With an ACL, the group's bits of a mode are the ACL's mask, so a copy that
// took the mode alone could be open to more users than its original.
#pragma once

#include "programs/nfs3/client/remote.h"
#include "rdmarpc/fs/acl.h"

namespace rdmarpc::nfs3 {

/// Whether the ACLs say more than a mode can.
bool is_extended(const fs::Acls& acls);

/// The ACL of a copy that replaces a file. If its group is another, that group gets nothing, and
/// the old group, whose members are now among the others, gains nothing.
fs::Acl inherited_acl(fs::Acl old, bool same_group);

/// Takes away what this process's umask would take from a new file.
fs::Acl within_umask(fs::Acl acl);

/// The ACLs of one file, at either end of a copy. The functions throw Error.
class Permissions {
 public:
  virtual ~Permissions() = default;

  /// A file that has no ACL gives its mode as one.
  virtual fs::Acls read() = 0;

  // These two return the nine bits that the caller must then set as the mode. If the file cannot
  // have the ACLs, those bits give nobody more than the ACLs would.

  /// For a new file. If `wanted` is only a mode, what the file has from its directory stays.
  uint32_t give(const fs::Acls& wanted);
  /// For a file that replaces another, and so takes nothing from its directory.
  uint32_t give_exactly(const fs::Acls& wanted);

 private:
  /// Returns why that has failed, or nothing.
  virtual std::string write(const fs::Acls& acls) = 0;
  virtual const std::string& path() const = 0;
};

class LocalPermissions final : public Permissions {
 public:
  /// Borrows `fd`. Messages call the file `path`.
  LocalPermissions(int fd, std::string path) : fd_(fd), path_(std::move(path)) {}

  fs::Acls read() override;

 private:
  std::string write(const fs::Acls& acls) override;
  const std::string& path() const override { return path_; }

  int fd_;
  std::string path_;
};

class RemotePermissions final : public Permissions {
 public:
  RemotePermissions(Remote& remote, const RemoteFile& file) : remote_(remote), file_(file) {}

  fs::Acls read() override;

 private:
  std::string write(const fs::Acls& acls) override;
  const std::string& path() const override { return remote_.path(); }
  uint32_t parts() const;

  Remote& remote_;
  RemoteFile file_;
};

}  // namespace rdmarpc::nfs3
