#pragma once

#include <sys/stat.h>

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
  ~Destination();

  void append(Bytes data, const Meter& meter);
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
  void inherit_ownership(const struct stat& old) const;

  std::string path_;
  Place target_;
  std::string temporary_;
  std::optional<struct stat> replaced_;
  Fd fd_;
};

}  // namespace rdmarpc::nfs3
