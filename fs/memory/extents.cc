// The operations of a RAM disk on ranges of a file. A long one runs on a worker, and takes the lock
// for one step at a time.
#include <mutex>

#include "fs/memory/inode_access.h"
#include "fs/memory/memory_backend.h"
#include "fs/memory/rules.h"

namespace rdmarpc::fs::memory {
namespace {

constexpr uint64_t extent_step = 256 << 10;

Errc check_writable(const Credentials& caller, const InodeAccess& file) {
  const Errc status = file.check_regular();
  return failed(status) || may_write(caller, *file) ? status : Errc::access_denied;
}

Errc check_readable(const Credentials& caller, const InodeAccess& file) {
  const Errc status = file.check_regular();
  return failed(status) || may_read(caller, file->attributes, file->access_acl())
             ? status
             : Errc::access_denied;
}

}  // namespace

Task<Result<uint64_t>> MemoryBackend::seek(Context& context, FileRef& file, uint64_t offset,
                                           Content wanted) {
  co_await context.allow_blocking();
  while (true) {
    const std::shared_lock lock(mutex_);
    const InodeAccess used(inodes_, file, InodeAccess::Use::look);
    if (const Errc status = check_readable(context.caller(), used); failed(status)) {
      co_return status;
    }
    const uint64_t size = used->attributes.size;
    const uint64_t limit = offset + 64 * extent_step;
    const uint64_t found = wanted == Content::data ? used->data.next_data(offset)
                                                   : used->data.next_hole(offset, limit);
    if (offset >= size || (wanted == Content::data && found >= size)) {
      co_return Errc::no_address;
    }
    if (wanted == Content::data || found < limit || found >= size) {
      co_return std::min(found, size);
    }
    offset = limit;
  }
}

Task<Errc> MemoryBackend::fallocate(Context& context, FileRef& file, uint64_t offset,
                                    uint64_t length, Content wanted) {
  co_await context.allow_blocking();
  for (const uint64_t end = offset + length; offset < end;) {
    const std::lock_guard lock(mutex_);
    const InodeAccess used(inodes_, file, InodeAccess::Use::look);
    if (const Errc status = check_writable(context.caller(), used); failed(status)) {
      co_return status;
    }
    if (wanted == Content::hole) {
      offset = std::min(used->data.next_data(offset), end);
    } else if (end - offset > used->attributes.used + inodes_.free_bytes()) {
      co_return Errc::no_space;
    }
    const uint64_t count = std::min(end - offset, extent_step - offset % extent_step);
    if (!inodes_.fallocate(*used, offset, count, wanted)) {
      co_return Errc::no_space;
    }
    clear_set_id_after_write(context.caller(), used->attributes);
    offset += count;
  }
  co_return Errc::ok;
}

Task<Result<size_t>> MemoryBackend::copy(Context& context, FileRef& from, FileRef& to,
                                         const CopyRange& range) {
  co_await context.allow_blocking();
  std::vector<std::byte> buffer(std::min(range.count, extent_step));
  for (size_t done = 0;;) {
    const std::lock_guard lock(mutex_);
    const InodeAccess source(inodes_, from, InodeAccess::Use::look);
    const InodeAccess target(inodes_, to, InodeAccess::Use::look);
    Errc status = check_readable(context.caller(), source);
    status = failed(status) ? status : check_writable(context.caller(), target);
    if (failed(status)) {
      co_return done == 0 ? Result<size_t>(status) : done;
    }
    const uint64_t size = source->attributes.size;
    const std::span<std::byte> part = std::span(buffer).first(
        std::min({buffer.size(), range.count - done, size - std::min(range.from + done, size)}));
    source->data.read(range.from + done, part);
    const size_t count = inodes_.write(*target, range.to + done, part);
    if (count == 0) {
      co_return done == 0 && !part.empty() ? Result<size_t>(Errc::no_space) : done;
    }
    clear_set_id_after_write(context.caller(), target->attributes);
    done += count;
  }
}

}  // namespace rdmarpc::fs::memory
