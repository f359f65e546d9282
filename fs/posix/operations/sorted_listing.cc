#include "fs/posix/operations/sorted_listing.h"

#include <algorithm>

#include "fs/posix/ids/kernel_ids.h"

namespace rdmarpc::fs::posix {
namespace {

// This bit tells our cookies from positions. The top one stays clear, as clients use signed
// offsets.
constexpr uint64_t hashed = uint64_t{1} << 62;

uint64_t cookie_of(std::string_view name) {
  if (name == "." || name == "..") {
    return hashed + name.size();
  }
  return hashed | std::max<uint64_t>(digest_of({}, name) >> 2, 3);
}

}  // namespace

bool SortedListing::is_cookie(uint64_t cookie) { return cookie == 0 || cookie >> 62 == 1; }

Errc SortedListing::of(const File& directory, int fd, const Credentials& caller, uint64_t cookie,
                       std::shared_ptr<const SortedListing>& listing) {
  const statx_timestamp changed = directory.stat.stx_ctime;
  const uint64_t changes = directory.node->changes();
  listing = directory.node->listing();
  if (cookie != 0 && listing && listing->caller_ == caller &&
      listing->ctime_ == nanoseconds(changed) && listing->changes_ == changes) {
    return Errc::ok;
  }
  auto fresh = std::make_shared<SortedListing>();
  fresh->caller_ = caller;
  fresh->ctime_ = nanoseconds(changed);
  fresh->changes_ = changes;
  // Until the clock has ticked, another change could leave the ctime as it is.
  const bool lasts = is_before(changed, file_clock());
  const Errc status = fresh->read(fd);
  listing = std::move(fresh);
  directory.node->keep_listing(lasts && !failed(status) ? listing : nullptr);
  return status;
}

Errc SortedListing::read(int fd) {
  DirectoryReader reader(fd, 32 << 10);
  while (const dirent64* found = reader.next()) {
    entries_.push_back({found->d_ino, found->d_name, cookie_of(found->d_name)});
  }
  std::ranges::sort(entries_, {}, &Entry::cookie);
  return reader.status();
}

std::span<const SortedListing::Entry> SortedListing::after(uint64_t cookie) const {
  return {std::ranges::upper_bound(entries_, cookie, {}, &Entry::cookie), entries_.end()};
}

}  // namespace rdmarpc::fs::posix
