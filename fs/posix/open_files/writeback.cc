#include "fs/posix/open_files/writeback.h"

#include <sys/mman.h>

namespace rdmarpc::fs::posix {

class Writeback::Mapping {
 public:
  Mapping(Account& account, int fd) : charge_(account) {
    // To the kernel a mapping is a read, which would change the access time.
    const int flags = ::fcntl(fd, F_GETFL);
    ::fcntl(fd, F_SETFL, flags | O_NOATIME);
    address_ = ::mmap(nullptr, size_, PROT_NONE, MAP_SHARED, fd, 0);
    ::fcntl(fd, F_SETFL, flags);
  }
  ~Mapping() {
    if (exists()) {
      ::munmap(address_, size_);
    }
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  bool exists() const { return address_ != MAP_FAILED; }

  /// Returns false if the address space has no room.
  bool extend(uint64_t end) {
    if (end <= size_) {
      return true;
    }
    void* const moved =
        end > PTRDIFF_MAX ? MAP_FAILED : ::mremap(address_, size_, end, MREMAP_MAYMOVE);
    if (moved != MAP_FAILED) {
      address_ = moved;
      size_ = end;
    }
    return moved != MAP_FAILED;
  }

  /// Flushes the part of the file that is mapped, and reports the errors of all of it.
  Errc flush(Storage& storage) const {
    return ::msync(address_, size_, MS_SYNC) == 0 ? Errc::ok : storage.fail(errno);
  }

 private:
  const Charge charge_;
  size_t size_ = 1;
  void* address_ = MAP_FAILED;
};

Writeback::Writeback(std::shared_ptr<Storage> storage) : storage_(std::move(storage)) {}

Writeback::~Writeback() = default;

bool Writeback::note_write(uint64_t end) {
  const std::lock_guard lock(mutex_);
  written_end_ = std::max(written_end_, end);
  return !std::exchange(dirty_, true);
}

bool Writeback::needs_flush() {
  const std::lock_guard lock(mutex_);
  return dirty_ || mapping_;
}

bool Writeback::may_close() {
  const std::lock_guard lock(mutex_);
  return !dirty_ || mapping_;
}

void Writeback::hold_by_mapping(int writer) {
  // Other file systems, such as FUSE and NFS, write back when a descriptor is closed, and tell only
  // close(2).
  if (writer < 0 || !storage_->residency().is_known_file_system()) {
    return;
  }
  auto made = std::make_unique<Mapping>(storage_->mappings(), writer);
  const std::lock_guard lock(mutex_);
  if (made->exists() && !mapping_) {
    mapping_ = std::move(made);
  }
}

Errc Writeback::flush(int fd, bool data_only) {
  std::unique_lock lock(mutex_);
  dirty_ = false;
  const std::unique_ptr<Mapping> mapping = std::move(mapping_);
  lock.unlock();
  const Errc status = storage_->flush(fd, data_only);
  // The descriptor may have been opened after an error, and then would not report it.
  const Errc earlier = mapping ? mapping->flush(*storage_) : Errc::ok;
  return failed(status) ? status : earlier;
}

Errc Writeback::flush_by_mapping() {
  std::unique_lock lock(mutex_);
  if (!mapping_) {
    return Errc::ok;
  }
  dirty_ = false;
  const std::unique_ptr<Mapping> mapping = std::move(mapping_);
  const uint64_t end = written_end_;
  lock.unlock();
  const Errc rest = mapping->extend(end) ? Errc::ok : storage_->flush(-1, false);
  const Errc status = mapping->flush(*storage_);
  return failed(status) ? status : rest;
}

}  // namespace rdmarpc::fs::posix
