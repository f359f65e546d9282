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

}  // namespace

Result<std::string> read_link(const Operation& operation, FileRef& ref) {
  File file;
  if (const Errc status = operation.open(ref, file); failed(status)) {
    return status;
  }
  if (!S_ISLNK(file.stat.stx_mode)) {
    return Errc::invalid;
  }
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlinkat(file.fd(), "", target.data(), target.size());
  if (size < 0) {
    return from_errno(errno);
  }
  return std::string(target.data(), static_cast<size_t>(size));
}

Result<ReadData> read(const Operation& operation, FileRef& ref, uint64_t offset, uint32_t count,
                      std::span<std::byte>& buffer) {
  File file;
  int fd = -1;
  Errc status = operation.open(ref, file);
  status = failed(status) ? status : operation.reader(file, fd);
  if (failed(status)) {
    return status;
  }
  // The attributes are from just before the data, which at worst makes a client read it again.
  const uint64_t left = file.stat.stx_size - std::min<uint64_t>(offset, file.stat.stx_size);
  const size_t size = std::min<uint64_t>(count, left);
  buffer = buffer.empty() ? operation.context().buffer(size)
                          : buffer.first(std::min(size, buffer.size()));
  const Residency& residency = operation.files().residency();
  size_t done = 0;
  bool truncated = false;
  while (done < buffer.size() && !truncated) {
    const iovec rest{buffer.data() + done, buffer.size() - done};
    const auto at = static_cast<off_t>(offset + done);
    const ssize_t got = operation.may_block() ? ::pread(fd, rest.iov_base, rest.iov_len, at)
                                              : ::preadv2(fd, &rest, 1, at, residency.read_flags());
    if (got < 0) {
      return from_errno(errno);
    }
    truncated = got == 0;
    done += static_cast<size_t>(got);
    if (done < buffer.size() && !operation.may_block()) {
      return Errc::try_later;  // The page cache has lost the rest.
    }
  }
  if (operation.may_block() && residency.of_attributes() && residency.keeps_atime(file.stat)) {
    file.node->check_residency(residency, fd, file.stat);
  }
  return ReadData{buffer.first(done), truncated || done == left};
}

Result<size_t> write(const Operation& operation, FileRef& ref, uint64_t offset,
                     std::span<const std::byte> data, Stability stability) {
  File file;
  int fd = -1;
  Errc status = operation.open(ref, file);
  status = failed(status) ? status : operation.writer(file, fd);
  if (failed(status)) {
    return status;
  }

  Node& node = *file.node;
  const uint64_t failures = node.failures();
  size_t done = 0;
  {
    const Change change(file, ref);
    // As the caller, so that quotas hold and set-id bits are cleared.
    status = operation.as_caller([&] { return write_at(fd, data, offset, done); });
  }
  if (failed(status)) {
    return status;
  }
  node.mark_dirty();
  if (stability == Stability::none) {
    return done;
  }
  status = node.flush(stability == Stability::data);
  status = !failed(status) && node.failures() != failures ? Errc::io : status;
  return failed(status) ? Result<size_t>(status) : done;
}

Errc flush(const Operation& operation, FileRef& ref) {
  File file;
  Errc status = operation.open(ref, file);
  if (failed(status)) {
    return status;
  }
  if (!S_ISREG(file.stat.stx_mode)) {
    return file.node->is_directory() ? Errc::is_directory : Errc::invalid;
  }
  // No right is needed: a writer that has lost its own must still be able to save what it wrote.
  status = file.node->flush();
  // Attributes from before a long flush could undo what the client has learnt since.
  ref.attributes.reset();
  if (!failed(file.refresh())) {
    ref.attributes = attributes_of(file.stat);
  }
  return status;
}

}  // namespace rdmarpc::fs::posix
