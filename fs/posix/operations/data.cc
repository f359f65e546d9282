// The operations that move data, straight between the file and the transport's buffers.
#include <sys/uio.h>

#include <climits>

#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {
namespace {

// Counts what was written in `done`. A failure after some progress is a short write: the client
// sends the rest again, and then learns the cause.
Errc write_at(int fd, std::span<const std::byte> data, uint64_t offset, size_t& done) {
  while (done < data.size()) {
    const ssize_t count =
        ::pwrite(fd, data.data() + done, data.size() - done, static_cast<off_t>(offset + done));
    if (count <= 0) {
      const Errc cause = count == 0 ? Errc::io : from_errno(errno);
      return done == 0 ? cause : Errc::ok;
    }
    done += static_cast<size_t>(count);
  }
  return Errc::ok;
}

// The size in `file.stat` was read just before the data is. At worst, that makes a client read the
// data again.
uint64_t bytes_after(const File& file, uint64_t offset) {
  return file.stat.stx_size - std::min<uint64_t>(offset, file.stat.stx_size);
}

Result<ReadData> read_at(const Operation& operation, const File& file, int fd, uint64_t offset,
                         uint32_t count, std::span<std::byte>& buffer) {
  const bool may_block = !file.loan;
  const uint64_t left = bytes_after(file, offset);
  const size_t size = std::min<uint64_t>(count, left);
  Context& context = operation.context();
  const Residency& residency = operation.files().residency();
  const bool may_splice = may_block && buffer.empty() && residency.is_known_file_system();
  buffer = buffer.empty() ? context.buffer(size) : buffer.first(std::min(size, buffer.size()));
  if (may_splice && context.fill_from_file(buffer, fd, offset)) {
    return ReadData{buffer, size == left};
  }
  size_t done = 0;
  bool truncated = false;
  while (done < buffer.size() && !truncated) {
    const iovec rest{buffer.data() + done, buffer.size() - done};
    const auto at = static_cast<off_t>(offset + done);
    const ssize_t got = may_block ? ::pread(fd, rest.iov_base, rest.iov_len, at)
                                  : ::preadv2(fd, &rest, 1, at, residency.read_flags());
    if (got < 0) {
      return from_errno(errno);
    }
    truncated = got == 0;
    done += static_cast<size_t>(got);
    if (done < buffer.size() && !may_block) {
      return Errc::try_later;  // The page cache has lost the rest.
    }
  }
  return ReadData{buffer.first(done), truncated || done == left};
}

Result<std::string> target_of(const File& link) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlinkat(link.fd(), "", target.data(), target.size());
  if (size < 0) {
    return from_errno(errno);
  }
  return std::string(target.data(), static_cast<size_t>(size));
}

// `put` is given a descriptor for writing, and a count of what it has written from `offset` on.
template <class Put>
Task<Result<size_t>> write_with(const Operation& operation, FileRef& ref, uint64_t offset,
                                Stability stability, Put put) {
  File file;
  int fd = -1;
  Errc status = co_await operation.open_to_write(ref, file, fd);
  if (failed(status)) {
    co_return status;
  }

  Writeback& writeback = file.node->writeback();
  uint64_t failures = 0;
  size_t done = 0;
  {
    AsyncMutex::Lock lock = co_await operation.lock(file, IfAbandoned::cancel);
    const Change change(std::move(lock), file, ref);
    failures = writeback.queue().failures();
    // With the caller's uid quotas hold and set-id bits are cleared. Its groups matter only to the
    // set-group-id bit.
    const bool needs_groups = (file.stat.stx_mode & S_ISGID) != 0 ||
                              !operation.files().residency().is_known_file_system();
    const ActAs scope(operation.caller(), needs_groups ? ActAs::Ids::all : ActAs::Ids::user_only);
    status = failed(scope.status()) ? scope.status() : put(fd, done);
  }
  if (failed(status)) {
    co_return status;
  }
  const bool is_first = writeback.note_write(offset + done);
  if (stability == Stability::none && !(is_first && operation.files().nodes().is_overfull())) {
    co_return done;
  }
  const bool data_only = stability != Stability::data_and_attributes;
  status = co_await file.node->flush(operation.context(), data_only);
  // A flush that failed since the write began may have consumed the write-back error for this data.
  status = !failed(status) && writeback.queue().failures() != failures ? Errc::io : status;
  if (failed(status)) {
    co_return status;
  }
  co_return done;
}

}  // namespace

Task<Result<std::string>> read_link(const Operation& operation, FileRef& ref) {
  File file;
  const Errc opened = co_await operation.open(ref, file);
  if (failed(opened)) {
    co_return opened;
  }
  if (!S_ISLNK(file.stat.stx_mode)) {
    co_return Errc::invalid;
  }
  co_return target_of(file);
}

Result<ReadData> read_at_once(const Operation& operation, FileRef& ref, uint64_t offset,
                              uint32_t count, std::span<std::byte>& buffer) {
  File file;
  // A read that can be sent from the page cache goes to a worker, since splicing may block. That is
  // still cheaper than copying the data twice here.
  if (failed(operation.borrow(ref, file)) ||
      operation.context().can_send_from_file(
          offset, std::min<uint64_t>(count, bytes_after(file, offset)))) {
    return Errc::try_later;
  }
  const int fd = operation.reader_at_once(file);
  if (fd < 0) {
    return Errc::try_later;
  }
  const Result<ReadData> data = read_at(operation, file, fd, offset, count, buffer);
  if (!data) {
    file.node->note_not_resident();
  }
  return data;
}

Task<Result<ReadData>> read(const Operation& operation, FileRef& ref, uint64_t offset,
                            uint32_t count, std::span<std::byte>& buffer) {
  File file;
  int fd = -1;
  const Errc status = co_await operation.open_to_read(ref, file, fd);
  if (failed(status)) {
    co_return status;
  }
  const Result<ReadData> data = read_at(operation, file, fd, offset, count, buffer);
  const Residency& residency = operation.files().residency();
  operation.learn_acl(file);
  if (data && residency.has_attributes_in_memory() && residency.keeps_atime(file.stat)) {
    file.node->check_residency(residency, fd, file.stat);
  }
  co_return data;
}

Task<Result<size_t>> write(const Operation& operation, FileRef& ref, uint64_t offset,
                           std::span<const std::byte> data, Stability stability) {
  return write_with(operation, ref, offset, stability, [data, offset](int fd, size_t& done) {
    return write_at(fd, data, offset, done);
  });
}

Task<Result<size_t>> copy(const Operation& operation, FileRef& from, FileRef& to,
                          const CopyRange& range) {
  File source;
  int reader = -1;
  const Errc status = co_await operation.open_to_read(from, source, reader);
  if (failed(status)) {
    co_return status;
  }
  const auto put = [&](int fd, size_t& done) {
    auto offsets = std::pair(static_cast<off64_t>(range.from), static_cast<off64_t>(range.to));
    const ssize_t count =
        ::copy_file_range(reader, &offsets.first, fd, &offsets.second, range.count, 0);
    done = std::max<ssize_t>(count, 0);
    return status_of(count);
  };
  Task<Result<size_t>> writing = write_with(operation, to, range.to, Stability::none, put);
  co_return co_await writing;
}

Task<Errc> flush(const Operation& operation, FileRef& ref) {
  File file;
  Errc status = co_await operation.open(ref, file, Use::change);
  if (failed(status)) {
    co_return status;
  }
  if (!S_ISREG(file.stat.stx_mode)) {
    co_return file.node->is_directory() ? Errc::is_directory : Errc::invalid;
  }
  // No right is needed: a writer that has lost its permission must still be able to save what it
  // wrote.
  status = co_await file.node->flush(operation.context(), false, IfAbandoned::cancel);
  // Attributes from before a long flush could undo what the client has learnt since.
  ref.attributes.reset();
  if (!failed(file.refresh())) {
    ref.attributes = attributes_of(file.stat);
  }
  co_return status;
}

}  // namespace rdmarpc::fs::posix
