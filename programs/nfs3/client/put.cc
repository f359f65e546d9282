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
      throw Error(fmt::format("cannot copy {}: it is not a regular file", path_));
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
    if (::fstat(fd_.get(), &now) != 0 || now.st_mtim.tv_sec != stat_.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != stat_.st_mtim.tv_nsec || now.st_size != stat_.st_size ||
        ::pread(fd_.get(), &beyond, 1, stat_.st_size) != 0) {
      fail_changed();
    }
  }

 private:
  [[noreturn]] void fail_changed() const {
    throw Error(fmt::format(
        "cannot copy {}: it changed during the copy; try again when it is still", path_));
  }

  std::string path_;
  Fd fd_;
  struct stat stat_{};
};

/// A remote file under a temporary name, which is removed unless it gets its real one.
class Upload {
 public:
  Upload(Session& session, const Handle& directory)
      : session_(session), where_{directory, temporary_name()} {
    // The name is ours alone, and an unchecked CREATE can safely run twice.
    const auto result =
        session.call("create", proc::create, {.where = where_, .attributes = {.mode = 0600}});
    handle_ = result->ok.handle ? *result->ok.handle
                                : session.call("create", proc::lookup, where_)->ok.handle;
  }

  ~Upload() {
    if (!named_) {
      try {
        session_.lose_patience();
        session_.attempt(proc::remove, where_);
      } catch (const std::exception&) {
        log(LogLevel::warning, "a partial copy may be left on the server as {}", where_.name);
      }
    }
  }

  const Handle& handle() const { return handle_; }

  void name(const std::string& name) {
    const NfsStat status =
        session_.attempt(proc::rename, {where_, {where_.directory, name}})->status;
    // A server that restarted may have done it already, and forgotten.
    const auto there =
        status == NfsStat::noent ? session_.lookup(where_.directory, name) : std::nullopt;
    if (!there || there->handle != handle_) {
      session_.require("replace", status);
    }
    named_ = true;
  }

 private:
  Session& session_;
  Where where_;
  Handle handle_;
  bool named_ = false;
};

class Sender {
 public:
  Sender(Session& session, const Source& source, const Handle& file, const Progress& progress)
      : session_(session),
        source_(source),
        file_(file),
        progress_(progress),
        piece_(piece_size(session, file, &FsInfo::write_max)),
        buffers_(session.options().depth) {}

  /// False if the server may have lost some of it.
  bool send_and_commit(uint64_t begin, uint64_t end) {
    verifiers_.clear();
    Pipeline writes(session_, "write", proc::write);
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
        report(progress_, arguments.offset + arguments.count, source_.size());
      }
    }
    note(session_.call("write", proc::commit, {file_})->ok);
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
        session_.fail("write", "the server's reply has an impossible count");
      }
      note(written.verifier);
      rest.offset += written.count;
      rest.count -= written.count;
      rest.data.bytes = rest.data.bytes.subspan(written.count);
      if (rest.count == 0) {
        return;
      }
      written = session_.call("write", proc::write, rest)->ok;
    }
  }

  Session& session_;
  const Source& source_;
  const Handle& file_;
  const Progress& progress_;
  uint32_t piece_;
  std::vector<std::vector<std::byte>> buffers_;
  std::vector<uint64_t> verifiers_;  ///< Each one seen in this attempt.
};

// A rename would get round the old file's own permissions, so they are checked here.
void check_replaceable(Session& session, const RemoteFile& old) {
  if (old.attributes.type != FileType::regular) {
    session.fail("replace", "it is not a regular file; choose another name");
  }
  if (session.call("replace", proc::access, {old.handle, AccessArguments::modify})->ok == 0) {
    session.fail("replace", "the file or its export is read-only for this user");
  }
}

}  // namespace

uint64_t put(const std::string& local, const Url& url, const AccessOptions& options,
             const Progress& progress) {
  const Source source(local);
  Session session(url, options);
  std::optional<RemoteFile> directory;
  std::optional<RemoteFile> old = session.resolve(directory);
  std::string name;
  if (old && old->attributes.type == FileType::directory) {
    directory = old;
    name = std::filesystem::path(local).filename();
    old = session.lookup(directory->handle, name);
  } else if (!directory || url.path.ends_with('/')) {
    session.fail("write into", "there is no such directory");
  } else {
    name = session.names().back();
  }
  if (old) {
    check_replaceable(session, *old);
  }

  Upload upload(session, directory->handle);
  Sender sender(session, source, upload.handle(), progress);
  report(progress, 0, source.size());
  for (uint64_t begin = 0; begin < source.size(); begin += stretch_size) {
    const uint64_t end = std::min(begin + stretch_size, source.size());
    for (int attempt = 1; !sender.send_and_commit(begin, end); ++attempt) {
      if (attempt == max_attempts) {
        session.fail("write", "the server keeps losing uncommitted data; check its log and disk");
      }
    }
  }
  source.check_unchanged();

  session.call("write", proc::setattr,
               {upload.handle(), {.mode = old ? old->attributes.mode & 0777 : source.mode()}});
  if (old) {
    // Only root can keep another's ownership, and the copy is good without.
    session.attempt(proc::setattr, {upload.handle(), {.gid = old->attributes.gid}});
    session.attempt(proc::setattr, {upload.handle(), {.uid = old->attributes.uid}});
  }
  upload.name(name);
  return source.size();
}

}  // namespace rdmarpc::nfs3
