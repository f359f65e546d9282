#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/fd.h"
#include "programs/nfs3/client/copy.h"

namespace rdmarpc::nfs3 {
namespace {

namespace fs = std::filesystem;

/// The local end of a copy. A regular file takes its name only in finish().
class Destination {
 public:
  Destination(std::string path, mode_t mode) : path_(std::move(path)) {
    struct stat old{};
    const bool exists = ::stat(path_.c_str(), &old) == 0;
    if (!exists && errno != ENOENT) {
      fail_locally("write", path_);
    }
    // /dev/stdout may lead to a regular file, which the shell has opened and we must not replace.
    const bool descriptor = path_ == "/dev/stdout" || path_ == "/dev/stderr" ||
                            path_.starts_with("/dev/fd/") || path_.starts_with("/proc/");
    if (exists && (descriptor || !S_ISREG(old.st_mode))) {
      fd_.reset(
          ::open(path_.c_str(), O_WRONLY | O_CLOEXEC | (S_ISREG(old.st_mode) ? O_APPEND : 0)));
    } else if (!exists || ::access(path_.c_str(), W_OK) == 0) {
      target_ = exists ? fs::canonical(path_) : fs::absolute(path_);
      temporary_ = target_.parent_path() / temporary_name();
      fd_.reset(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                       exists ? 0600 : mode));
      replaced_ = exists ? std::optional(old) : std::nullopt;
    }
    if (!fd_) {
      fail_locally("write", path_);
    }
  }

  ~Destination() {
    if (!temporary_.empty()) {
      ::unlink(temporary_.c_str());
    }
  }

  void append(Bytes data, const Meter& meter) {
    while (!data.empty()) {
      const ssize_t count = ::write(fd_.get(), data.data(), data.size());
      if (count < 0 && errno != EINTR) {
        fail_locally("write", path_);
      }
      data = data.subspan(static_cast<size_t>(std::max<ssize_t>(count, 0)));
      // A signal has cut short a write to a full pipe.
      if (!data.empty()) {
        meter.repeat();
      }
    }
  }

  void finish() {
    if (temporary_.empty()) {
      return;
    }
    // Only root can keep another's ownership, and the copy is good without.
    if (replaced_ && ::fchown(fd_.get(), replaced_->st_uid, replaced_->st_gid) != 0) {
      std::ignore = ::fchown(fd_.get(), static_cast<uid_t>(-1), replaced_->st_gid);
    }
    if ((replaced_ && ::fchmod(fd_.get(), replaced_->st_mode & 0777) != 0) ||
        ::fsync(fd_.get()) != 0 || ::rename(temporary_.c_str(), target_.c_str()) != 0) {
      fail_locally("write", path_);
    }
    temporary_.clear();
    const Fd directory(::open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
    if (directory && ::fsync(directory.get()) != 0 && errno != EINVAL) {
      fail_locally("write", path_);
    }
  }

 private:
  std::string path_;
  fs::path target_;
  fs::path temporary_;
  std::optional<struct stat> replaced_;
  Fd fd_;
};

constexpr std::string_view changed = "it changed during the copy; try again when it is still";

// Stores what one READ brought, and fetches the rest if it came short.
void store(Remote& remote, Range range, Result<ReadResults> result, Destination& destination,
           Meter& meter) {
  while (true) {
    const Bytes data = result->ok.data.bytes;
    if (data.size() > range.count || data.size() != result->ok.count) {
      remote.fail("read", "the server's reply disagrees with itself");
    }
    if (data.empty()) {
      remote.fail("read", changed);
    }
    destination.append(data, meter);
    range.offset += data.size();
    range.count -= result->ok.count;
    meter.reach(range.offset);
    if (range.count == 0) {
      return;
    }
    result = remote.call("read", proc::read, range, range.count);
  }
}

}  // namespace

uint64_t get(const Url& url, const std::string& local, const AccessOptions& options,
             const Progress& progress) {
  Remote remote(url, options);
  const auto [handle, before] = remote.resolve(remote.mount());
  if (before.type != FileType::regular || remote.names().empty()) {
    remote.fail("read", before.type == FileType::directory ? "it is a directory; name a file in it"
                                                           : "it is not a regular file");
  }
  std::error_code ignored;
  const bool into = local.ends_with('/') || fs::is_directory(local, ignored);
  Meter meter(remote, progress, before.size);
  Destination destination(into ? (fs::path(local) / remote.names().back()).string() : local,
                          before.mode & 0777);
  const uint32_t piece = remote.piece_size(handle, &FsInfo::read_max);

  bool saw_end = false;
  Pipeline reads(remote, "read", proc::read);
  for (uint64_t next = 0; next < before.size || !reads.empty();) {
    if (next < before.size && !reads.full()) {
      const auto count = static_cast<uint32_t>(std::min<uint64_t>(piece, before.size - next));
      reads.send({handle, next, count}, count);
      next += count;
    } else {
      auto [range, result] = reads.take();
      saw_end = result->ok.eof && result->ok.count == range.count;
      store(remote, range, std::move(result), destination, meter);
    }
  }
  const bool has_more =
      !saw_end &&
      !remote.call("read", proc::read, {handle, before.size, 4}, 4)->ok.data.bytes.empty();
  // A writer can put mtime back, but not ctime.
  const Attributes after = remote.attributes(handle);
  if (after.size != before.size || after.mtime != before.mtime || after.ctime != before.ctime) {
    remote.fail("read", changed);
  }
  if (has_more) {
    remote.fail("read", "it holds more than its size says; copy it on the server first");
  }
  destination.finish();
  return before.size;
}

}  // namespace rdmarpc::nfs3
