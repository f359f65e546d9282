// Any call here may run twice, after a lost reply. CREATE is unchecked, sets no size, and is of a
// name that nobody else knows. A WRITE repeats the same bytes at the same place, since no offset is
// ever given other bytes in a copy that succeeds. SETATTR and REMOVE repeat their effect. Only a
// second RENAME ends otherwise than the first, and Upload::name() sees to that.
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/fd.h"
#include "programs/nfs3/client/copy.h"

namespace rdmarpc::nfs3 {
namespace {

// How much is sent between COMMITs, and so at most sent again after the server restarts.
constexpr uint64_t stretch_size = uint64_t{256} << 20;
constexpr int max_attempts = 10;

class Source {
 public:
  explicit Source(std::string path)
      : path_(std::move(path)), fd_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (!fd_ || ::fstat(fd_.get(), &stat_) != 0) {
      fail_locally("read", path_);
    }
    if (!S_ISREG(stat_.st_mode)) {
      throw Error(fmt::format("cannot copy {}: it is not a regular file", escaped(path_)));
    }
  }

  uint64_t size() const { return static_cast<uint64_t>(stat_.st_size); }
  uint32_t mode() const { return stat_.st_mode & 0777; }

  void read(std::span<std::byte> buffer, uint64_t offset) const {
    while (!buffer.empty()) {
      const ssize_t count =
          ::pread(fd_.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset));
      if (count < 0) {
        fail_locally("read", path_);
      }
      if (count == 0) {
        fail_changed();
      }
      buffer = buffer.subspan(static_cast<size_t>(count));
      offset += static_cast<uint64_t>(count);
    }
  }

  void check_unchanged() const {
    struct stat now{};
    std::byte beyond{};
    const auto same = [](timespec a, timespec b) {
      return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
    };
    // A writer can put mtime back, but not ctime.
    if (::fstat(fd_.get(), &now) != 0 || !same(now.st_mtim, stat_.st_mtim) ||
        !same(now.st_ctim, stat_.st_ctim) || now.st_size != stat_.st_size ||
        ::pread(fd_.get(), &beyond, 1, stat_.st_size) != 0) {
      fail_changed();
    }
  }

 private:
  [[noreturn]] void fail_changed() const {
    throw Error(fmt::format(
        "cannot copy {}: it changed during the copy; try again when it is still", escaped(path_)));
  }

  std::string path_;
  Fd fd_;
  struct stat stat_{};
};

/// A remote file under a temporary name, which is removed unless it gets its real one.
class Upload {
 public:
  Upload(Remote& remote, const Handle& directory)
      : remote_(remote), where_{directory, temporary_name()} {}

  ~Upload() {
    if (!named_) {
      try {
        remote_.lose_patience();
        std::ignore = remote_.attempt(proc::remove, where_);
      } catch (const std::exception&) {
        log(LogLevel::warning, "a partial copy may be left on the server as {}", where_.name);
      }
    }
  }

  /// Not in the constructor, since a CREATE that fails may yet have made the file.
  void create() {
    const auto result =
        remote_.call("create", proc::create, {.where = where_, .attributes = {.mode = 0600}});
    handle_ = result->ok.handle ? *result->ok.handle
                                : remote_.call("create", proc::lookup, where_)->ok.handle;
  }

  const Handle& handle() const { return handle_; }

  void name(const std::string& name) {
    NfsStat status = NfsStat::ok;
    try {
      status = rename(name);
    } catch (const Failure& failure) {
      remote_.fail(
          "tell whether the copy has taken the name",
          fmt::format("{}; the file is either as it was or the whole copy, so put it again",
                      failure.reason()));
    }
    remote_.require("replace", status);
    named_ = true;
  }

 private:
  NfsStat rename(const std::string& name) {
    const NfsStat status =
        remote_.attempt(proc::rename, {where_, {where_.directory, name}})->status;
    // The server may have done it already, and forgotten.
    const auto there =
        status == NfsStat::noent ? remote_.lookup(where_.directory, name) : std::nullopt;
    return there && there->handle == handle_ ? NfsStat::ok : status;
  }

  Remote& remote_;
  Where where_;
  Handle handle_;
  bool named_ = false;
};

class Sender {
 public:
  Sender(Remote& remote, const Source& source, const Handle& file, Meter& meter)
      : remote_(remote),
        source_(source),
        file_(file),
        meter_(meter),
        piece_(remote.piece_size(file, &FsInfo::write_max)),
        buffers_(remote.options().depth) {}

  /// False if the server may have lost some of it.
  bool send_and_commit(uint64_t begin, uint64_t end) {
    verifiers_.clear();
    Pipeline writes(remote_, "write", proc::write);
    size_t turn = 0;
    for (uint64_t next = begin; (next < end && !lost()) || !writes.empty();) {
      if (next < end && !lost() && !writes.full()) {
        const auto count = static_cast<uint32_t>(std::min<uint64_t>(piece_, end - next));
        std::vector<std::byte>& buffer = buffers_[turn++ % buffers_.size()];
        buffer.resize(count);
        source_.read(buffer, next);
        writes.send({file_, next, count, Stable::unstable, {buffer}}, 0);
        next += count;
      } else {
        const auto [arguments, result] = writes.take();
        complete(arguments, result->ok);
      }
    }
    note(remote_.call("write", proc::commit, {file_})->ok);
    return !lost();
  }

 private:
  bool lost() const { return verifiers_.size() > 1; }

  void note(uint64_t verifier) {
    if (verifiers_.empty() || verifiers_.back() != verifier) {
      verifiers_.push_back(verifier);
    }
  }

  // Sends the rest of a WRITE that came short.
  void complete(WriteArguments rest, Written written) {
    while (true) {
      if (written.count == 0 || written.count > rest.count) {
        remote_.fail("write", "the server's reply has an impossible count");
      }
      note(written.verifier);
      rest.offset += written.count;
      rest.count -= written.count;
      rest.data.bytes = rest.data.bytes.subspan(written.count);
      meter_.reach(rest.offset);
      if (rest.count == 0) {
        return;
      }
      written = remote_.call("write", proc::write, rest)->ok;
    }
  }

  Remote& remote_;
  const Source& source_;
  const Handle& file_;
  Meter& meter_;
  uint32_t piece_;
  std::vector<std::vector<std::byte>> buffers_;
  std::vector<uint64_t> verifiers_;  ///< Each one seen in this attempt.
};

// A rename would get round the old file's own permissions, so they are checked here.
void check_replaceable(Remote& remote, const RemoteFile& old) {
  if (old.attributes.type != FileType::regular) {
    remote.fail("replace", "it is not a regular file; choose another name");
  }
  const auto granted = remote.call("replace", proc::access, {old.handle, AccessArguments::modify});
  if ((granted->ok & AccessArguments::modify) == 0) {
    remote.fail("replace", "the file or its export is read-only for this user");
  }
}

}  // namespace

uint64_t put(const std::string& local, const Url& url, const AccessOptions& options,
             const Progress& progress) {
  const Source source(local);
  Remote remote(url, options);
  std::optional<RemoteFile> directory;
  std::optional<RemoteFile> old = remote.resolve(remote.mount(), directory);
  std::string name;
  if (old && old->attributes.type == FileType::directory) {
    directory = old;
    name = std::filesystem::path(local).filename();
    old = remote.lookup(directory->handle, name);
  } else if (!directory || url.path.ends_with('/') || url.path.ends_with("/.")) {
    remote.fail("write into", "there is no such directory");
  } else {
    name = remote.names().back();
  }
  if (old) {
    check_replaceable(remote, *old);
  }

  Meter meter(remote, progress, source.size());
  Upload upload(remote, directory->handle);
  upload.create();
  Sender sender(remote, source, upload.handle(), meter);
  for (uint64_t begin = 0; begin < source.size(); begin += stretch_size) {
    const uint64_t end = std::min(begin + stretch_size, source.size());
    for (int attempt = 1; !sender.send_and_commit(begin, end); ++attempt) {
      if (attempt == max_attempts) {
        remote.fail("write", "the server keeps losing uncommitted data; check its log and disk");
      }
    }
  }
  source.check_unchanged();
  // Only root can keep another's ownership, and the copy is good without.
  if (old) {
    std::ignore = remote.attempt(proc::setattr, {upload.handle(), {.gid = old->attributes.gid}});
  }
  const Attributes copy = remote.attributes(upload.handle());
  if (copy.size != source.size()) {
    remote.fail("write", "the server's copy has the wrong size; check its log and disk");
  }

  const uint32_t mode =
      old ? inherited_mode(old->attributes.mode, copy.gid == old->attributes.gid) : source.mode();
  std::ignore = remote.call("write", proc::setattr, {upload.handle(), {.mode = mode}});
  if (old) {
    std::ignore = remote.attempt(proc::setattr, {upload.handle(), {.uid = old->attributes.uid}});
  }
  upload.name(name);
  return source.size();
}

}  // namespace rdmarpc::nfs3
