#pragma once

#include <future>
#include <mutex>
#include <shared_mutex>

#include "fs/memory/inode_table.h"
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs::memory {

inline constexpr uint64_t min_capacity = 64 << 10;

/// A RAM disk of a bounded size, with the permission rules of Linux and no access times. Every
/// operation runs where it starts, under one lock that readers share. An operation that truncates
/// or deletes much file data then moves to a worker, and frees the blocks without the lock.
class MemoryBackend final : public Backend {
 public:
  /// The root directory belongs to `owner`.
  MemoryBackend(uint64_t capacity, const Credentials& owner) : inodes_(capacity, owner) {}

  /// If more than `bytes` is in use, the data stays, and nothing can be added.
  void set_capacity(uint64_t bytes);

  FileId root() const override { return inodes_.root_id(); }
  std::optional<std::string> path_of(const FileId& file) const override;

  Task<Result<Attributes>> get_attributes(Context& context, const FileId& file) override;
  Task<Result<Found>> lookup(Context& context, FileRef& directory,
                             const std::string& name) override;
  Task<Errc> list(Context& context, FileRef& directory, const Listing& listing) override;
  Task<Result<ReadData>> read(Context& context, FileRef& file, uint64_t offset,
                              uint32_t count) override;
  Task<Result<std::string>> read_link(Context& context, FileRef& file) override;
  Task<Result<uint32_t>> access(Context& context, FileRef& file, uint32_t wanted) override;
  Task<Result<Usage>> usage(Context& context, FileRef& file) override;
  Task<Errc> set_attributes(Context& context, FileRef& file, const NewAttributes& wanted,
                            std::optional<Time> expected_ctime) override;
  Task<Result<size_t>> write(Context& context, FileRef& file, uint64_t offset,
                             std::span<const std::byte> data, Stability stability) override;
  Task<Result<std::optional<Found>>> create(Context& context, FileRef& directory,
                                            const std::string& name,
                                            const NewFile& wanted) override;
  Task<Errc> remove(Context& context, FileRef& directory, const std::string& name) override;
  Task<Errc> remove_directory(Context& context, FileRef& directory,
                              const std::string& name) override;
  Task<Errc> rename(Context& context, FileRef& from, const std::string& old_name, FileRef& to,
                    const std::string& new_name) override;
  Task<Errc> link(Context& context, FileRef& file, FileRef& directory,
                  const std::string& name) override;
  Task<Errc> flush(Context& context, FileRef& file) override;
  Task<Result<Acls>> get_acls(Context& context, FileRef& file) override;
  Task<Errc> set_acls(Context& context, FileRef& file, const NewAcls& wanted) override;
  Task<Errc> hold(Context& context, FileRef& file) override;
  void release(const FileId& file) override;
  Task<Result<uint64_t>> seek(Context& context, FileRef& file, uint64_t offset,
                              Content wanted) override;
  Task<Errc> fallocate(Context& context, FileRef& file, uint64_t offset, uint64_t length,
                       Content wanted) override;
  Task<Result<size_t>> copy(Context& context, FileRef& from, FileRef& to,
                            const CopyRange& range) override;
  Task<Result<std::string>> get_xattr(Context& context, FileRef& file,
                                      const std::string& name) override;
  Task<Result<std::vector<std::string>>> list_xattrs(Context& context, FileRef& file) override;
  Task<Errc> set_xattr(Context& context, FileRef& file, const NewXattr& wanted) override;

 private:
  /// Runs a change that may truncate or delete file data, and then frees the blocks.
  template <class T>
  Task<T> change_then_free_blocks(Context& context, Callback<T()> change);
  Task<> free_on_worker(Context& context, FileData data);

  mutable std::shared_mutex mutex_;
  InodeTable inodes_;
  /// It frees the blocks of large files that were closed after their removal.
  std::future<void> freeing_;
};

template <class T>
Task<T> MemoryBackend::change_then_free_blocks(Context& context, Callback<T()> change) {
  std::unique_lock lock(mutex_);
  T result = change();
  FileData discarded = inodes_.take_discarded();
  lock.unlock();
  if (discarded.blocks() != 0) {
    Task<> freeing = free_on_worker(context, std::move(discarded));
    co_await freeing;
  }
  co_return result;
}

}  // namespace rdmarpc::fs::memory
