// Clients' locks as open file description locks, which exclude local users of fcntl(2).
#include <climits>

#include "fs/posix/open_files/owner_open.h"
#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {
namespace {

/// It has a descriptor of its own, since those of the NodeCache close when they are idle.
class DescriptionLocks final : public StorageLocks {
 public:
  explicit DescriptionLocks(Fd file) : file_(std::move(file)) {}

  Errc lock(const RangeLock& wanted) override { return set(type_of(wanted.kind), wanted.range); }
  Errc unlock(const ByteRange& range) override { return set(F_UNLCK, range); }

  std::optional<RangeLock> conflict(const RangeLock& wanted) override {
    struct flock found = describe(type_of(wanted.kind), wanted.range);
    if (wanted.range.first > last_byte || ::fcntl(file_.get(), F_OFD_GETLK, &found) != 0 ||
        found.l_type == F_UNLCK) {
      return std::nullopt;
    }
    const auto first = static_cast<uint64_t>(found.l_start);
    return RangeLock{found.l_type == F_WRLCK ? LockKind::exclusive : LockKind::shared,
                     {first, found.l_len == 0 ? UINT64_MAX : first + found.l_len - 1}};
  }

  std::string path() const override {
    std::string text(PATH_MAX, '\0');
    const ssize_t size = ::readlink(ProcPath(file_.get()).c_str(), text.data(), text.size());
    text.resize(std::max<ssize_t>(size, 0));
    // The kernel calls a file "/" if it was opened by its handle and no name of it is cached.
    return text == "/" ? std::string() : text;
  }

 private:
  /// No local process can lock a byte beyond this offset.
  static constexpr uint64_t last_byte = INT64_MAX;

  static short type_of(LockKind kind) { return kind == LockKind::exclusive ? F_WRLCK : F_RDLCK; }

  static struct flock describe(short type, const ByteRange& range) {
    const uint64_t length = range.last >= last_byte ? 0 : range.last - range.first + 1;
    return {.l_type = type,
            .l_whence = SEEK_SET,
            .l_start = static_cast<off_t>(range.first),
            .l_len = static_cast<off_t>(length)};
  }

  Errc set(short type, const ByteRange& range) {
    const struct flock wanted = describe(type, range);
    if (range.first > last_byte || ::fcntl(file_.get(), F_OFD_SETLK, &wanted) == 0) {
      return Errc::ok;
    }
    return errno == EAGAIN || errno == EACCES ? Errc::try_later : Errc::io;
  }

  const Fd file_;
};

Task<Errc> check_may_lock(const Operation& operation, const File& file) {
  if (!S_ISREG(file.stat.stx_mode)) {
    co_return Errc::invalid;
  }
  if (operation.owns(file.stat)) {
    co_return Errc::ok;
  }
  int unused = -1;
  Errc status = co_await operation.reader(file, unused);
  if (status == Errc::access_denied && !operation.caller().guest) {
    status = co_await operation.writer(file, unused);
  }
  co_return status;
}

}  // namespace

Task<Result<std::shared_ptr<StorageLocks>>> open_locks(const Operation& operation, FileRef& ref,
                                                       LockKind kind) {
  File file;
  Errc status = co_await operation.open(ref, file);
  if (!failed(status)) {
    status = co_await check_may_lock(operation, file);
  }
  if (failed(status)) {
    co_return status;
  }
  // A file that is open for writing cannot be run, so a shared lock opens it only for reading.
  const int flags = kind == LockKind::exclusive ? O_RDWR : O_RDONLY;
  Fd opened = reopen(file.fd(), flags);
  status = status_of(opened.get());
  if (status == Errc::access_denied && file.stat.stx_uid == ::geteuid()) {
    status = reopen_in_user_namespace(file.fd(), flags, opened);
  }
  if (failed(status)) {
    co_return status;
  }
  co_return std::shared_ptr<StorageLocks>(std::make_shared<DescriptionLocks>(std::move(opened)));
}

}  // namespace rdmarpc::fs::posix
