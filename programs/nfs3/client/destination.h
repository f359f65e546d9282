#pragma once

#include <sys/stat.h>

#include <array>
#include <optional>
#include <string>

#include "base/fd.h"
#include "programs/nfs3/client/copy.h"

namespace rdmarpc::nfs3 {

/// The local end of a get. A regular file takes its name only in finish(). A pipe, a device or an
/// inherited descriptor is written to as the data comes.
class Destination {
 public:
  /// `mode` is for a file that does not exist yet.
  Destination(std::string path, mode_t mode);
  /// A file within a tree. A link that has the name is replaced, and not followed. The caller
  /// flushes the directory. Messages call the file `path`.
  Destination(int directory, std::string name, std::string path);
  ~Destination();

  /// From now on blocks of zeros are left as holes, if this is a file of its own.
  void make_holes() { makes_holes_ = !temporary_.empty(); }
  void append(Bytes data, const Meter& meter);
  /// Gives a file of its own the original's times, and a new one its mode. Call it after append().
  void keep(const Attributes& original);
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
  void inherit_ownership(const struct stat& old) const;

  std::string path_;
  Place target_;
  std::string temporary_;
  std::optional<struct stat> replaced_;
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
