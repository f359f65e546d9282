// The operations that find, make and share the holes and blocks of a file.
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {
namespace {

// Runs `work` with a descriptor for writing and the caller's ids, and flushes what it has done.
template <class Work>
Task<Errc> change_extents(const Operation& operation, FileRef& ref, const Work& work) {
  File file;
  int fd = -1;
  Errc status = co_await operation.open_to_write(ref, file, fd);
  if (failed(status)) {
    co_return status;
  }
  {
    AsyncMutex::Lock lock = co_await operation.lock(file, IfAbandoned::cancel);
    const Change change(std::move(lock), file, ref);
    status = operation.as_caller([&] { return status_of(work(fd)); });
  }
  if (!failed(status)) {
    status = co_await operation.flush(file);
  }
  co_return status;
}

}  // namespace

Task<Result<uint64_t>> seek(const Operation& operation, FileRef& ref, uint64_t offset,
                            Content wanted) {
  File file;
  int fd = -1;
  const Errc status = co_await operation.open_to_read(ref, file, fd);
  if (failed(status) || file.node->is_directory()) {
    co_return failed(status) ? status : Errc::is_directory;
  }
  const off_t found =
      ::lseek(fd, static_cast<off_t>(offset), wanted == Content::data ? SEEK_DATA : SEEK_HOLE);
  if (found < 0) {
    co_return from_errno(errno);
  }
  co_return static_cast<uint64_t>(found);
}

Task<Errc> fallocate(const Operation& operation, FileRef& ref, uint64_t offset, uint64_t length,
                     Content wanted) {
  const auto work = [&](int fd) {
    const int mode = wanted == Content::hole ? FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE : 0;
    return ::fallocate(fd, mode, static_cast<off_t>(offset), static_cast<off_t>(length));
  };
  co_return co_await change_extents(operation, ref, work);
}

Task<Errc> clone(const Operation& operation, FileRef& from, FileRef& to, const CopyRange& range) {
  File source;
  int reader = -1;
  const Errc status = co_await operation.open_to_read(from, source, reader);
  if (failed(status)) {
    co_return status;
  }
  const auto work = [&](int fd) {
    const file_clone_range wanted{reader, range.from, range.count, range.to};
    const int result = ::ioctl(fd, FICLONERANGE, &wanted);
    errno = result < 0 && errno == ENOTTY ? EOPNOTSUPP : errno;
    return result;
  };
  co_return co_await change_extents(operation, to, work);
}

}  // namespace rdmarpc::fs::posix
