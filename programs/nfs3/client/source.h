// The local end of a put.
#pragma once

#include <sys/stat.h>

#include <span>
#include <string>
#include <vector>

#include "base/fd.h"
#include "programs/nfs3/client/copy.h"
#include "programs/nfs3/client/permissions.h"

namespace rdmarpc::nfs3 {

/// A source is sent in stretches. Each can be read again until the next is asked for, since the
/// server may lose what it has not committed.
class Source {
 public:
  struct Extent {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  virtual ~Source() = default;

  /// Returns the end of the stretch that starts at `begin`, where the last one ended. At the end of
  /// the data that is `begin`.
  virtual uint64_t next_stretch(uint64_t begin, const Meter& meter) = 0;
  /// The first part of `range` that is not a hole. It is empty if there is none.
  virtual Extent data_within(Extent range) const { return range; }
  virtual void read(std::span<std::byte> buffer, uint64_t offset) const = 0;
  virtual void check_unchanged() const {}
};

class FileSource final : public Source {
 public:
  /// Opens a regular file by `name` from `directory`, with these further flags. Messages call it
  /// `path`.
  FileSource(int directory, const std::string& name, int flags, std::string path);

  const struct stat& status() const { return stat_; }
  fs::Acls acls() const { return LocalPermissions(fd_.get(), path_).read(); }
  uint64_t size() const { return static_cast<uint64_t>(stat_.st_size); }

  uint64_t next_stretch(uint64_t begin, const Meter& meter) override;
  Extent data_within(Extent range) const override;
  void read(std::span<std::byte> buffer, uint64_t offset) const override;
  void check_unchanged() const override;

 private:
  [[noreturn]] void fail_changed() const;

  std::string path_;
  Fd fd_;
  struct stat stat_{};
};

/// Reads a descriptor to its end, and borrows it.
class StreamSource final : public Source {
 public:
  explicit StreamSource(int fd) : fd_(fd) {}

  uint64_t next_stretch(uint64_t begin, const Meter& meter) override;
  void read(std::span<std::byte> buffer, uint64_t offset) const override;

 private:
  int fd_;
  bool has_ended_ = false;
  uint64_t begin_ = 0;
  std::vector<std::byte> stretch_;
};

}  // namespace rdmarpc::nfs3
