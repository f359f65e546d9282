#pragma once

#include <sys/stat.h>

#include <array>
#include <optional>
#include <string>

#include "base/fd.h"
#include "programs/nfs3/client/copy.h"
#include "programs/nfs3/client/permissions.h"

namespace rdmarpc::nfs3 {

/// The local end of a get. A regular file takes its name only in finish(). A pipe, a device or an
/// inherited descriptor is written to as the data comes.
class Destination {
 public:
  /// `acl` is for a file that does not exist yet, and the umask applies to it.
  Destination(std::string path, const fs::Acl& acl);
  /// A file within a tree. A link that has the name is replaced, and not followed. The caller
  /// flushes the directory. Messages call the file `path`.
  Destination(int directory, std::string name, std::string path);
  ~Destination();

  /// From now on blocks of zeros are left as holes, if the copy goes to a temporary file.
  void make_holes() { makes_holes_ = !temporary_.empty(); }
  void append(Bytes data, const Meter& meter);
  /// Gives a temporary file the original's times, and the whole ACL if it replaces no file. Call it
  /// after append().
  void keep(const Attributes& original, const fs::Acl& acl);
  void finish();

 private:
  /// A directory is held open, since no other path may lead to it: /proc/PID/root reads as "/".
  struct Place {
    Fd directory;
    std::string name;
  };

  static Place place_of(int base, const std::string& path);
  Place follow_links() const;
  void share_descriptor(const std::string& number);
  void create_temporary(mode_t mode);
  void write_all(Bytes data, const Meter& meter);
  void prepare_to_replace(const struct stat& old);
  /// Returns whether the group is the old one.
  bool inherit_ownership(const struct stat& old) const;
  void set_permissions() const;

  std::string path_;
  Place target_;
  std::string temporary_;
  std::optional<struct stat> replaced_;
  /// The ACL of the replaced file, or else the ACL that a new file has yet to get.
  std::optional<fs::Acl> acl_;
  Fd fd_;
  bool flushes_directory_ = true;
  bool makes_holes_ = false;
};

/// The times of access and modification, as utimensat() takes them.
std::array<timespec, 2> times_of(const Attributes& file);

/// Gives the regular file that a name has, or nothing if it has none or a link. Throws Error if the
/// name must not be replaced. Messages call it `path`.
std::optional<struct stat> check_replaceable_locally(int directory, const std::string& name,
                                                     const std::string& path);

/// Does nothing if this user may not read the directory.
void sync_directory(int directory, const std::string& path);

}  // namespace rdmarpc::nfs3
