// The procedures that move data, straight between the file and the transport's buffers.
#include "programs/nfs3/server/procedures.h"

namespace rdmarpc::nfs3::serve {
namespace {

// Counts what was written in `done`. A failure after some progress is a short write: the client
// sends the rest again, and then learns the cause.
NfsStat write_at(int fd, Bytes data, uint64_t offset, size_t& done) {
  while (done < data.size()) {
    const ssize_t count =
        ::pwrite(fd, data.data() + done, data.size() - done, static_cast<off_t>(offset + done));
    if (count <= 0) {
      const NfsStat cause = count == 0 ? NfsStat::io : from_errno(errno);
      return done == 0 ? cause : NfsStat::ok;
    }
    done += static_cast<size_t>(count);
  }
  return NfsStat::ok;
}

}  // namespace

NfsStat readlink(const Request& request, const Handle& handle, ReadlinkResults& results) {
  File file;
  if (const NfsStat status = request.open(handle, file, results.always); failed(status)) {
    return status;
  }
  if (!S_ISLNK(file.stat.stx_mode)) {
    return NfsStat::inval;
  }
  std::array<char, max_link_target> target;
  const ssize_t size = ::readlinkat(file.fd(), "", target.data(), target.size());
  if (size < 0) {
    return from_errno(errno);
  }
  const std::span<std::byte> buffer = request.call().buffer(static_cast<size_t>(size));
  std::copy_n(reinterpret_cast<const std::byte*>(target.data()), buffer.size(), buffer.begin());
  results.ok.data = {buffer};
  return NfsStat::ok;
}

NfsStat read(const Request& request, const Range& range, ReadResults& results) {
  File file;
  int fd = -1;
  NfsStat status = request.open(range.file, file, results.always);
  status = failed(status) ? status : request.reader(file, fd);
  if (failed(status)) {
    return status;
  }
  // The attributes are from just before the data, which at worst makes a client read it again.
  const uint64_t left = file.stat.stx_size - std::min<uint64_t>(range.offset, file.stat.stx_size);
  const std::span<std::byte> buffer =
      request.call().buffer(std::min<uint64_t>({range.count, request.transfer_size(), left}));
  size_t done = 0;
  bool truncated = false;
  while (done < buffer.size() && !truncated) {
    const ssize_t count = ::pread(fd, buffer.data() + done, buffer.size() - done,
                                  static_cast<off_t>(range.offset + done));
    if (count < 0) {
      return from_errno(errno);
    }
    truncated = count == 0;
    done += static_cast<size_t>(count);
  }
  results.ok = {static_cast<uint32_t>(done), truncated || done == left, {buffer.first(done)}};
  request.grant_shortcut(range.file, file, fd);
  return NfsStat::ok;
}

NfsStat write(const Request& request, const WriteArguments& arguments, WriteResults& results) {
  File file;
  NfsStat status = request.open(arguments.file, file, results.always.after);
  if (failed(status)) {
    return status;
  }
  const Bytes data = arguments.data.bytes;
  if (arguments.count != data.size() || arguments.stable > Stable::file_sync) {
    return NfsStat::inval;
  }
  if (arguments.offset > INT64_MAX - data.size()) {
    return NfsStat::fbig;
  }
  int fd = -1;
  status = request.writer(file, fd);
  if (failed(status)) {
    return status;
  }

  Node& node = *file.node;
  const uint64_t verifier = request.volume().verifier();
  const uint64_t failures = node.failures();
  size_t done = 0;
  {
    const Change change(file, request.volume().fsid(), results.always);
    // As the caller, so that quotas hold and set-id bits are cleared.
    status = request.as_caller([&] { return write_at(fd, data, arguments.offset, done); });
  }
  if (failed(status)) {
    return status;
  }
  node.mark_dirty();
  results.ok = {static_cast<uint32_t>(done), arguments.stable, verifier};
  if (arguments.stable == Stable::unstable) {
    return NfsStat::ok;
  }
  status = node.flush(arguments.stable == Stable::data_sync);
  return !failed(status) && node.failures() != failures ? NfsStat::io : status;
}

NfsStat commit(const Request& request, const Range& range, CommitResults& results) {
  File file;
  NfsStat status = request.open(range.file, file, results.always.after);
  if (failed(status)) {
    return status;
  }
  if (!S_ISREG(file.stat.stx_mode)) {
    return file.node->is_directory() ? NfsStat::isdir : NfsStat::inval;
  }
  // No right is needed: a writer that has lost its own must still be able to save what it wrote.
  status = file.node->flush();
  results.ok = request.volume().verifier();
  // Attributes from before a long flush could undo what the client has learnt since.
  results.always.after.reset();
  if (!failed(file.refresh())) {
    results.always.after = request.volume().attributes(file.stat);
  }
  return status;
}

}  // namespace rdmarpc::nfs3::serve
