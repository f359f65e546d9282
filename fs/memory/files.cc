// The operations of a RAM disk on the data and attributes of one file.
#include <mutex>

#include "fs/memory/inode_access.h"
#include "fs/memory/memory_backend.h"
#include "fs/memory/rules.h"

namespace rdmarpc::fs::memory {
namespace {

Errc change_inode(InodeTable& inodes, const Credentials& caller, FileRef& file,
                  const NewAttributes& wanted, const std::optional<Time>& expected_ctime) {
  const InodeAccess used(inodes, file, InodeAccess::Use::change);
  if (const Errc status = used.check_regular(); !used || (wanted.size && failed(status))) {
    return status;
  }
  if (expected_ctime && *expected_ctime != used->attributes.ctime) {
    return Errc::changed;
  }
  if (const Errc status = check_new_attributes(caller, *used, wanted); failed(status)) {
    return status;
  }
  if (wanted.size) {
    inodes.resize(*used, *wanted.size);
    clear_set_id_after_write(caller, used->attributes);
  }
  apply_attributes(caller, *used, wanted, inodes.next_ctime());
  if (caller.owns(used->attributes.uid)) {
    used->verifier.reset();
  }
  return Errc::ok;
}

}  // namespace

void MemoryBackend::set_capacity(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  inodes_.set_capacity(bytes);
}

std::optional<std::string> MemoryBackend::path_of(const FileId& file) const {
  const std::shared_lock lock(mutex_);
  const Inode* const found = inodes_.find(file);
  return found == nullptr ? std::nullopt : InodeTable::path_of(*found);
}

// The call is answered only afterwards, so that its client then finds the space free.
Task<> MemoryBackend::free_on_worker(Context& context, FileData data) {
  struct Freed {
    ~Freed() {
      const uint64_t blocks = data.blocks();
      data = {};
      const std::lock_guard lock(disk.mutex_);
      disk.inodes_.note_freed(blocks);
    }

    MemoryBackend& disk;
    FileData& data;
  };
  const Freed at_the_end{*this, data};
  // The change has been made, so it is too late for allow_blocking().
  Task<> on_worker = context.wait([](Waker waker) { waker(); }, IfAbandoned::go_on);
  co_await on_worker;
}

Task<Result<Attributes>> MemoryBackend::get_attributes(Context& /*context*/, const FileId& file) {
  const std::shared_lock lock(mutex_);
  if (const Inode* found = inodes_.find(file)) {
    co_return found->attributes;
  }
  co_return Errc::stale;
}

Task<Result<ReadData>> MemoryBackend::read(Context& context, FileRef& file, uint64_t offset,
                                           uint32_t count) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::look);
  if (const Errc status = used.check_regular(); failed(status)) {
    co_return status;
  }
  if (!may_read(context.caller(), used->attributes, used->access_acl())) {
    co_return Errc::access_denied;
  }
  const uint64_t left = used->attributes.size - std::min(offset, used->attributes.size);
  const std::span<std::byte> buffer = context.buffer(std::min<uint64_t>(count, left));
  used->data.read(offset, buffer);
  co_return ReadData{buffer, buffer.size() == left};
}

Task<Result<std::string>> MemoryBackend::read_link(Context& /*context*/, FileRef& file) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::look);
  if (!used || used->attributes.type != FileType::symlink) {
    co_return used ? Errc::invalid : Errc::stale;
  }
  co_return used->link_target;
}

Task<Result<uint32_t>> MemoryBackend::access(Context& context, FileRef& file, uint32_t wanted) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::look);
  if (!used) {
    co_return Errc::stale;
  }
  co_return rights_by_acl(context.caller(), used->attributes, used->access_acl()) & wanted;
}

Task<Result<Usage>> MemoryBackend::usage(Context& /*context*/, FileRef& file) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::look);
  if (!used) {
    co_return Errc::stale;
  }
  const uint64_t bytes = inodes_.free_bytes();
  const uint64_t files = bytes / (InodeTable::inode_cost + InodeTable::name_cost("x"));
  co_return Usage{inodes_.capacity(), bytes, bytes, inodes_.files() + files, files, files};
}

Task<Errc> MemoryBackend::set_attributes(Context& context, FileRef& file,
                                         const NewAttributes& wanted,
                                         std::optional<Time> expected_ctime) {
  return change_then_free_blocks<Errc>(context, [&, expected_ctime] {
    return change_inode(inodes_, context.caller(), file, wanted, expected_ctime);
  });
}

Task<Result<size_t>> MemoryBackend::write(Context& context, FileRef& file, uint64_t offset,
                                          std::span<const std::byte> data,
                                          Stability /*stability*/) {
  const std::lock_guard lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::change);
  if (const Errc status = used.check_regular(); failed(status)) {
    co_return status;
  }
  if (!may_write(context.caller(), *used)) {
    co_return Errc::access_denied;
  }
  const size_t done = inodes_.write(*used, offset, data);
  if (done != 0) {
    clear_set_id_after_write(context.caller(), used->attributes);
  } else if (!data.empty()) {
    co_return Errc::no_space;
  }
  co_return done;
}

Task<Errc> MemoryBackend::hold(Context& /*context*/, FileRef& file) {
  const std::lock_guard lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::look);
  const Errc status = used.check_regular();
  if (!failed(status)) {
    ++used->holds;
  }
  co_return status;
}

void MemoryBackend::release(const FileId& file) {
  const std::lock_guard lock(mutex_);
  Inode& held = *inodes_.find(file);
  --held.holds;
  inodes_.destroy_if_unused(held);
  FileData discarded = inodes_.take_discarded();
  if (discarded.blocks() != 0) {
    inodes_.note_freed(discarded.blocks());
    // release() must not block, and has no Context with which to move to a worker. So a new thread
    // frees the blocks.
    freeing_ = std::async([data = std::move(discarded), earlier = std::move(freeing_)]() mutable {
      data = {};
      earlier = {};
    });
  }
}

Task<Errc> MemoryBackend::flush(Context& /*context*/, FileRef& file) {
  const std::shared_lock lock(mutex_);
  const InodeAccess used(inodes_, file, InodeAccess::Use::look);
  co_return used.check_regular();
}

}  // namespace rdmarpc::fs::memory
