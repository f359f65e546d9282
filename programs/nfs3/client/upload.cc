#include "programs/nfs3/client/upload.h"

namespace rdmarpc::nfs3 {
namespace {

constexpr int max_attempts = 10;

/// A remote file under a temporary name, which is removed unless it gets its real one.
class Upload {
 public:
  Upload(Remote& remote, const Handle& directory)
      : remote_(remote), where_{directory, temporary_name()} {}

  ~Upload() {
    if (!named_) {
      try {
        remote_.shorten_timeout();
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

  void create_symlink(const std::string& target) {
    const Bytes bytes = std::as_bytes(std::span(target));
    const auto result = remote_.attempt(proc::symlink, {where_, {.mode = 0777}, {bytes}});
    remote_.require("create", result->status == NfsStat::exist ? NfsStat::ok : result->status);
    handle_ = result->ok.handle ? *result->ok.handle
                                : remote_.call("create", proc::lookup, where_)->ok.handle;
  }

  bool create_link(const Handle& file) {
    const NfsStat status = remote_.attempt(proc::link, {file, where_})->status;
    if (failed(status) && status != NfsStat::exist) {
      return false;
    }
    // A server may give each name of a file its own handle.
    handle_ = remote_.call("create", proc::lookup, where_)->ok.handle;
    return true;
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
    // An earlier try may have renamed the file, and the server may have lost that reply.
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
    Source::Extent data = source_.data_within({begin, end});
    while (true) {
      if (data.begin < data.end && !lost() && !writes.full()) {
        const auto count = static_cast<uint32_t>(std::min<uint64_t>(piece_, data.end - data.begin));
        std::vector<std::byte>& buffer = buffers_[turn++ % buffers_.size()];
        buffer.resize(count);
        source_.read(buffer, data.begin);
        writes.send({file_, data.begin, count, Stable::unstable, {buffer}}, 0);
        data.begin += count;
        data =
            data.begin == data.end && data.end < end ? source_.data_within({data.end, end}) : data;
      } else if (!writes.empty()) {
        const auto [arguments, result] = writes.take();
        complete(arguments, result->ok);
      } else {
        break;
      }
    }
    if (turn != 0) {
      note(remote_.call("write", proc::commit, {file_})->ok);
    }
    return !lost();
  }

  /// Where the last byte that was written ends.
  uint64_t written_end() const { return written_end_; }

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
      written_end_ = std::max(written_end_, rest.offset);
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
  uint64_t written_end_ = 0;
  std::vector<std::vector<std::byte>> buffers_;
  std::vector<uint64_t> verifiers_;  ///< Each one seen in this attempt.
};

/// Returns the size.
uint64_t send_all(Remote& remote, Source& source, const Handle& file, Meter& meter) {
  Sender sender(remote, source, file, meter);
  uint64_t size = 0;
  for (uint64_t end = 0; (end = source.next_stretch(size, meter)) != size; size = end) {
    for (int attempt = 1; !sender.send_and_commit(size, end); ++attempt) {
      if (attempt == max_attempts) {
        remote.fail("write", "the server keeps losing uncommitted data; check its log and disk");
      }
    }
    meter.reach(end);
  }
  if (sender.written_end() < size) {
    std::ignore = remote.call("write", proc::setattr, {file, {.size = size}});
  }
  source.check_unchanged();
  return size;
}

}  // namespace

// A rename would get round the old file's own permissions, so they are checked here.
void check_replaceable(Remote& remote, const RemotePlace& place) {
  if (!place.old) {
    return;
  }
  if (place.old->attributes.type != FileType::regular) {
    remote.fail("replace", "it is not a regular file; choose another name");
  }
  const auto granted =
      remote.call("replace", proc::access, {place.old->handle, AccessArguments::modify});
  if ((granted->ok & AccessArguments::modify) == 0) {
    remote.fail("replace", "the file or its export is read-only for this user");
  }
}

std::pair<Handle, uint64_t> upload(Remote& remote, Source& source, const RemotePlace& place,
                                   const fs::Acls& acls, NewAttributes wanted, Meter& meter) {
  const std::optional<RemoteFile>& old = place.old;
  // Another writer may have replaced the old file by the time that the copy is whole.
  const fs::Acl earlier = old ? RemotePermissions(remote, *old).read().access : fs::Acl();
  Upload file(remote, place.directory);
  file.create();
  const uint64_t size = send_all(remote, source, file.handle(), meter);
  // Only root can keep another user as the owner, so a failure is not an error.
  if (old) {
    std::ignore = remote.attempt(proc::setattr, {file.handle(), {.gid = old->attributes.gid}});
  }
  const Attributes copy = remote.attributes(file.handle());
  if (copy.size != size) {
    remote.fail("write", "the server's copy has the wrong size; check its log and disk");
  }
  RemotePermissions permissions(remote, {file.handle(), copy});
  if (old) {
    wanted.mode =
        permissions.give_exactly({inherited_acl(earlier, copy.gid == old->attributes.gid)});
  } else {
    wanted.mode = permissions.give(acls);
  }
  std::ignore = remote.call("write", proc::setattr, {file.handle(), wanted});
  if (old) {
    std::ignore = remote.attempt(proc::setattr, {file.handle(), {.uid = old->attributes.uid}});
  }
  file.name(place.name);
  return {file.handle(), size};
}

void upload_symlink(Remote& remote, const std::string& target, const RemotePlace& place,
                    const NewAttributes& times) {
  Upload link(remote, place.directory);
  link.create_symlink(target);
  // A failure is ignored, since some servers do not set a link's times.
  std::ignore = remote.attempt(proc::setattr, {link.handle(), times});
  link.name(place.name);
}

bool upload_link(Remote& remote, const Handle& file, const RemotePlace& place) {
  // An Upload that fails shortens its Remote's timeout, and the caller may go on with a copy.
  Remote own = remote;
  Upload link(own, place.directory);
  const bool is_made = link.create_link(file);
  if (is_made) {
    link.name(place.name);
  }
  return is_made;
}

}  // namespace rdmarpc::nfs3
