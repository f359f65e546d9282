#include "fs/posix/posix_backend.h"

#include "fs/posix/operations/operations.h"

namespace rdmarpc::fs::posix {

Task<Result<Attributes>> PosixBackend::get_attributes(Context& context, const FileId& file) {
  const Result<Attributes> at_once =
      posix::get_attributes(Operation(files_, context, Blocking::forbidden), file);
  if (at_once) {
    co_return at_once;
  }
  co_await context.allow_blocking();
  co_return posix::get_attributes(Operation(files_, context), file);
}

Task<Result<Found>> PosixBackend::lookup(Context& context, FileRef& directory,
                                         const std::string& name) {
  co_await context.allow_blocking();
  co_return posix::lookup(Operation(files_, context), directory, name);
}

Task<Errc> PosixBackend::list(Context& context, FileRef& directory, const Listing& listing) {
  co_await context.allow_blocking();
  co_return posix::list(Operation(files_, context), directory, listing);
}

Task<Result<ReadData>> PosixBackend::read(Context& context, FileRef& file, uint64_t offset,
                                          uint32_t count) {
  std::span<std::byte> buffer;
  const Result<ReadData> at_once =
      posix::read(Operation(files_, context, Blocking::forbidden), file, offset, count, buffer);
  if (at_once) {
    co_return at_once;
  }
  co_await context.allow_blocking();
  co_return posix::read(Operation(files_, context), file, offset, count, buffer);
}

Task<Result<std::string>> PosixBackend::read_link(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  co_return posix::read_link(Operation(files_, context), file);
}

Task<Result<uint32_t>> PosixBackend::access(Context& context, FileRef& file, uint32_t wanted) {
  co_await context.allow_blocking();
  co_return posix::access(Operation(files_, context), file, wanted);
}

Task<Result<Usage>> PosixBackend::usage(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  co_return posix::usage(Operation(files_, context), file);
}

Task<Result<Limits>> PosixBackend::limits(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  co_return posix::limits(Operation(files_, context), file);
}

Task<Errc> PosixBackend::set_attributes(Context& context, FileRef& file,
                                        const NewAttributes& wanted,
                                        std::optional<Time> expected_ctime) {
  co_await context.allow_blocking();
  co_return posix::set_attributes(Operation(files_, context), file, wanted, expected_ctime);
}

Task<Result<size_t>> PosixBackend::write(Context& context, FileRef& file, uint64_t offset,
                                         std::span<const std::byte> data, Stability stability) {
  co_await context.allow_blocking();
  co_return posix::write(Operation(files_, context), file, offset, data, stability);
}

Task<Result<std::optional<Found>>> PosixBackend::create(Context& context, FileRef& directory,
                                                        const std::string& name,
                                                        const NewFile& wanted) {
  co_await context.allow_blocking();
  co_return posix::create(Operation(files_, context), directory, name, wanted);
}

Task<Errc> PosixBackend::remove(Context& context, FileRef& directory, const std::string& name) {
  co_await context.allow_blocking();
  co_return posix::remove(Operation(files_, context), directory, name, 0);
}

Task<Errc> PosixBackend::remove_directory(Context& context, FileRef& directory,
                                          const std::string& name) {
  co_await context.allow_blocking();
  co_return posix::remove(Operation(files_, context), directory, name, AT_REMOVEDIR);
}

Task<Errc> PosixBackend::rename(Context& context, FileRef& from, const std::string& old_name,
                                FileRef& to, const std::string& new_name) {
  co_await context.allow_blocking();
  co_return posix::rename(Operation(files_, context), from, old_name, to, new_name);
}

Task<Errc> PosixBackend::link(Context& context, FileRef& file, FileRef& directory,
                              const std::string& name) {
  co_await context.allow_blocking();
  co_return posix::link(Operation(files_, context), file, directory, name);
}

Task<Errc> PosixBackend::flush(Context& context, FileRef& file) {
  co_await context.allow_blocking();
  co_return posix::flush(Operation(files_, context), file);
}

}  // namespace rdmarpc::fs::posix
