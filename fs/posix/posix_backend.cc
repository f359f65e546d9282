#include "fs/posix/posix_backend.h"

#include "fs/posix/open_files/change_counts.h"
#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {

Task<Result<Attributes>> PosixBackend::get_attributes(Context& context, const FileId& file) {
  if (File borrowed; !failed(files_.borrow(file, borrowed))) {
    co_return attributes_of(borrowed.stat);
  }
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::get_attributes(operation, file);
}

Task<Result<Found>> PosixBackend::lookup(Context& context, FileRef& directory,
                                         const std::string& name) {
  const Operation operation(files_, context);
  if (const Result<Found> at_once = lookup_at_once(operation, directory, name);
      at_once.error() != Errc::try_later) {
    co_return at_once;
  }
  co_await context.allow_blocking();
  co_return co_await posix::lookup(operation, directory, name);
}

Task<Result<Border>> PosixBackend::border_at(Context& context, FileRef& directory,
                                             const std::string& name) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::border_at(operation, directory, name);
}

Task<Errc> PosixBackend::list(Context& context, FileRef& directory, const Listing& listing) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::list(operation, directory, listing);
}

Task<Result<ReadData>> PosixBackend::read(Context& context, FileRef& file, uint64_t offset,
                                          uint32_t count) {
  std::span<std::byte> buffer;
  const Operation operation(files_, context);
  const Result<ReadData> at_once = read_at_once(operation, file, offset, count, buffer);
  if (at_once) {
    co_return at_once;
  }
  co_await context.allow_blocking();
  co_return co_await posix::read(operation, file, offset, count, buffer);
}

Task<Result<std::string>> PosixBackend::read_link(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::read_link(operation, file);
}

Task<Result<uint32_t>> PosixBackend::access(Context& context, FileRef& file, uint32_t wanted) {
  const Operation operation(files_, context);
  if (const Result<uint32_t> at_once = access_at_once(operation, file, wanted)) {
    co_return at_once;
  }
  co_await context.allow_blocking();
  co_return co_await posix::access(operation, file, wanted);
}

Task<Result<Acls>> PosixBackend::get_acls(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::get_acls(operation, file);
}

Task<Errc> PosixBackend::set_acls(Context& context, FileRef& file, const NewAcls& wanted) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::set_acls(operation, file, wanted);
}

Task<Result<Usage>> PosixBackend::usage(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::usage(operation, file);
}

Task<Result<Limits>> PosixBackend::limits(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::limits(operation, file);
}

Task<Errc> PosixBackend::set_attributes(Context& context, FileRef& file,
                                        const NewAttributes& wanted,
                                        std::optional<Time> expected_ctime) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::set_attributes(operation, file, wanted, expected_ctime);
}

Task<Result<size_t>> PosixBackend::write(Context& context, FileRef& file, uint64_t offset,
                                         std::span<const std::byte> data, Stability stability) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::write(operation, file, offset, data, stability);
}

Task<Result<std::optional<Found>>> PosixBackend::create(Context& context, FileRef& directory,
                                                        const std::string& name,
                                                        const NewFile& wanted) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::create(operation, directory, name, wanted);
}

Task<Errc> PosixBackend::remove(Context& context, FileRef& directory, const std::string& name) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::remove(operation, directory, name, 0);
}

Task<Errc> PosixBackend::remove_directory(Context& context, FileRef& directory,
                                          const std::string& name) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::remove(operation, directory, name, AT_REMOVEDIR);
}

Task<Errc> PosixBackend::rename(Context& context, FileRef& from, const std::string& old_name,
                                FileRef& to, const std::string& new_name) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::rename(operation, from, old_name, to, new_name);
}

Task<Errc> PosixBackend::link(Context& context, FileRef& file, FileRef& directory,
                              const std::string& name) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::link(operation, file, directory, name);
}

Task<Result<std::shared_ptr<StorageLocks>>> PosixBackend::open_locks(Context& context,
                                                                     FileRef& file, LockKind kind) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::open_locks(operation, file, kind);
}

Task<Errc> PosixBackend::flush(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::flush(operation, file);
}

uint64_t PosixBackend::change_attribute(const Attributes& file) const {
  return posix::change_attribute(file);
}

Task<Errc> PosixBackend::hold(Context& context, FileRef& file) {
  const Operation operation(files_, context);
  if (File borrowed; !failed(operation.borrow(file, borrowed))) {
    files_.held().hold(file.id, borrowed.fd());
    co_return Errc::ok;
  }
  co_await context.allow_blocking();
  File opened;
  const Errc status = co_await operation.open(file, opened);
  if (!failed(status)) {
    files_.held().hold(file.id, opened.fd());
  }
  co_return status;
}

void PosixBackend::release(const FileId& file) {
  if (Fd last = files_.held().release(file)) {
    files_.nodes().close_later(file, std::move(last));
  }
}

Task<Result<uint64_t>> PosixBackend::seek(Context& context, FileRef& file, uint64_t offset,
                                          Content wanted) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::seek(operation, file, offset, wanted);
}

Task<Errc> PosixBackend::fallocate(Context& context, FileRef& file, uint64_t offset,
                                   uint64_t length, Content wanted) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::fallocate(operation, file, offset, length, wanted);
}

Task<Result<size_t>> PosixBackend::copy(Context& context, FileRef& from, FileRef& to,
                                        const CopyRange& range) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::copy(operation, from, to, range);
}

Task<Errc> PosixBackend::clone(Context& context, FileRef& from, FileRef& to,
                               const CopyRange& range) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::clone(operation, from, to, range);
}

Task<Result<std::string>> PosixBackend::get_xattr(Context& context, FileRef& file,
                                                  const std::string& name) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::get_xattr(operation, file, name);
}

Task<Result<std::vector<std::string>>> PosixBackend::list_xattrs(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::list_xattrs(operation, file);
}

Task<Errc> PosixBackend::set_xattr(Context& context, FileRef& file, const NewXattr& wanted) {
  co_await context.allow_blocking();
  const Operation operation(files_, context);
  co_return co_await posix::set_xattr(operation, file, wanted);
}

}  // namespace rdmarpc::fs::posix
