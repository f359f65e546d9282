#include "fs/posix/ids/kernel_ids.h"

#include <endian.h>
#include <sodium.h>

#include <thread>

#include "base/log.h"
#include "rdmarpc/error.h"
#include "rdmarpc/xdr.h"

namespace rdmarpc::fs::posix {
namespace {

// AT_HANDLE_FID, from Linux 6.5: a handle that identifies but cannot be opened.
constexpr int identify_only = 0x200;

class KernelHandle {
 public:
  KernelHandle() { get()->handle_bytes = MAX_HANDLE_SZ; }
  file_handle* get() { return reinterpret_cast<file_handle*>(space_.data()); }
  unsigned char* bytes() { return space_.data() + sizeof(file_handle); }

  Errc fill(int fd, int flags) {
    int mount_id = 0;
    return status_of(::name_to_handle_at(fd, "", get(), &mount_id, flags));
  }

 private:
  alignas(file_handle) std::array<unsigned char, sizeof(file_handle) + MAX_HANDLE_SZ> space_{};
};

}  // namespace

// Making a kernel handle takes no privilege, so root and other users give out the same handles.
KernelIds::KernelIds(const Opened& root, const std::string& path) {
  const auto works = [&](uint8_t kind, int flags) {
    kind_ = kind;
    handle_flags_ = AT_EMPTY_PATH | flags;
    return !failed(identify(root.fd.get(), root.stat, root_));
  };
  if (!works(tag_kind::kernel_handle, 0) && !works(tag_kind::digest, identify_only) &&
      !works(tag_kind::birth_time, 0)) {
    throw Error(fmt::format(
        "cannot export {}: its file system has neither file handles nor birth times, so a new "
        "file could be taken for a deleted one; use one such as ext4, XFS, btrfs or tmpfs",
        path));
  }
  kind_ = root_.kind;
}

Errc KernelIds::identify(int fd, const FileStat& stat, FileId& id) const {
  id = {.inode = stat.stx_ino, .kind = kind_};
  if (kind_ == tag_kind::birth_time) {
    xdr::Encoder tag(id.tag);
    tag(int64_t{stat.stx_btime.tv_sec}, stat.stx_btime.tv_nsec);
    id.tag_size = static_cast<uint8_t>(tag.size());
    wait_past_birth_time(stat);
    return (stat.stx_mask & STATX_BTIME) != 0 ? Errc::ok : Errc::internal;
  }
  KernelHandle handle;
  if (const Errc status = handle.fill(fd, handle_flags_); failed(status)) {
    return status;
  }
  // On overlayfs the size differs from one layer to the next.
  const size_t size = handle.get()->handle_bytes;
  if (kind_ == tag_kind::digest || size > FileId::max_tag) {
    id.kind = tag_kind::digest;
    id.tag_size = 16;
    crypto_generichash(reinterpret_cast<unsigned char*>(id.tag.data()), id.tag_size, handle.bytes(),
                       size, nullptr, 0);
    return Errc::ok;
  }
  id.tag_type = static_cast<uint16_t>(handle.get()->handle_type);
  id.tag_size = static_cast<uint8_t>(size);
  std::memcpy(id.tag.data(), handle.bytes(), size);
  return Errc::ok;
}

Errc KernelIds::handle_of(int fd, std::string& bytes) const {
  KernelHandle handle;
  const Errc status = handle.fill(fd, handle_flags_);
  if (!failed(status)) {
    bytes.assign(handle.bytes(), handle.bytes() + handle.get()->handle_bytes);
  }
  return status;
}

Fd open_by_handle(int mount, const FileId& id) {
  KernelHandle handle;
  handle.get()->handle_bytes = id.tag_size;
  handle.get()->handle_type = id.tag_type;
  std::memcpy(handle.bytes(), id.tag.data(), id.tag_size);
  return Fd(::open_by_handle_at(mount, handle.get(), O_PATH | O_CLOEXEC));
}

void wait_past_birth_time(const FileStat& stat) {
  // A time further ahead than the longest tick is from another clock.
  constexpr int64_t longest_tick = 20'000'000;
  const int64_t born = nanoseconds(stat.stx_btime);
  for (int64_t now = file_clock(); born >= now && born < now + longest_tick; now = file_clock()) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

uint64_t digest_of(std::initializer_list<uint64_t> numbers, std::string_view bytes) {
  std::string input;
  for (const uint64_t number : numbers) {
    const uint64_t ordered = htobe64(number);
    input.append(reinterpret_cast<const char*>(&ordered), sizeof ordered);
  }
  input += bytes;
  std::array<unsigned char, 16> digest{};
  crypto_generichash(digest.data(), digest.size(),
                     reinterpret_cast<const unsigned char*>(input.data()), input.size(), nullptr,
                     0);
  uint64_t result = 0;
  xdr::Decoder{std::as_bytes(std::span(digest))}(result);
  return std::max<uint64_t>(result, 1);
}

}  // namespace rdmarpc::fs::posix
