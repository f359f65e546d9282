#include "programs/nfs3/server/node.h"

#include <sodium.h>

#include <algorithm>

#include "programs/nfs3/server/owner_open.h"

namespace rdmarpc::nfs3 {
namespace {

constexpr std::chrono::seconds placing_lifetime{1};

uint64_t random_verifier() {
  uint64_t value = 0;
  randombytes_buf(&value, sizeof value);
  return value;
}

Time time_of(statx_timestamp time) {
  return {static_cast<uint32_t>(std::clamp<int64_t>(time.tv_sec, 0, UINT32_MAX)), time.tv_nsec};
}

FileType type_of(mode_t mode) {
  for (auto type = static_cast<uint32_t>(FileType::regular); format_bits(FileType{type}) != 0;
       ++type) {
    if (format_bits(FileType{type}) == (mode & S_IFMT)) {
      return FileType{type};
    }
  }
  return FileType::regular;
}

}  // namespace

Storage::Storage(int root, std::string name)
    : root_(root), name_(std::move(name)), verifier_(random_verifier()) {}

NfsStat Storage::flush(int fd, bool data_only) {
  if (fd >= 0 && (data_only ? ::fdatasync(fd) : ::fsync(fd)) == 0) {
    return NfsStat::ok;
  }
  if ((fd < 0 || errno == EINVAL) && ::syncfs(root_) == 0) {
    return NfsStat::ok;
  }
  const int error = errno;
  ++verifier_;
  log_(LogLevel::error, "cannot flush to {}: {}; clients will send their uncommitted data again",
       name_, errno_text(error));
  // Never JUKEBOX: a second flush would succeed, with the data still lost.
  return error == ENOSPC || error == EDQUOT ? from_errno(error) : NfsStat::io;
}

Node::Node(Storage& storage, const FileId& id, Opened file, bool read_write)
    : storage_(storage),
      id_(id),
      fd_(std::move(file.fd)),
      format_(file.stat.stx_mode & S_IFMT),
      written_at_(Clock::now()) {
  if (read_write) {
    reader_.number = fd();
    writer_.number = fd();
  }
}

NfsStat Node::writer(int& fd) {
  written_at_.store(Clock::now(), std::memory_order_relaxed);
  return descriptor(writer_, O_WRONLY, fd);
}

bool Node::writer_idle_since(Clock::time_point time) const {
  return writer_.number >= 0 && written_at_.load() < time;
}

NfsStat Node::descriptor(Lazy& lazy, int flags, int& fd) {
  fd = lazy.number;
  if (fd >= 0) {
    return NfsStat::ok;
  }
  if (!S_ISREG(format_)) {
    return is_directory() ? NfsStat::isdir : NfsStat::inval;
  }
  Fd file = reopen(fd_.get(), flags);
  NfsStat status = status_of(file.get());
  if (!file && errno == EACCES) {
    const std::lock_guard lock(change_mutex_);
    status = reopen_as_owner(fd_.get(), flags, file);
    ++changes_;
  }
  return failed(status) ? status : publish(lazy, std::move(file), fd);
}

NfsStat Node::publish(Lazy& lazy, Fd file, int& fd) {
  const std::lock_guard lock(mutex_);
  if (lazy.number < 0) {
    lazy.owned = std::move(file);
    lazy.number = lazy.owned.get();
  }
  fd = lazy.number;
  return NfsStat::ok;
}

int Node::flushable() {
  int fd = writer_.number >= 0 ? writer_.number : reader_.number;
  if (fd < 0 && (S_ISREG(format_) || is_directory())) {
    if (Fd file = reopen(fd_.get(), O_RDONLY)) {
      publish(reader_, std::move(file), fd);
    }
  }
  return fd;
}

NfsStat Node::flush(bool data_only) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = next_flush_++;
  const uint64_t earlier_failures = failures_;
  flushes_.push_back(ticket);
  lock.unlock();

  dirty_ = false;
  const NfsStat status = storage_.flush(flushable(), data_only);

  lock.lock();
  failures_ += failed(status) ? 1 : 0;
  std::erase(flushes_, ticket);
  flush_ended_.notify_all();
  // A flush that ran beside this one may have been told of the error in its place.
  const uint64_t horizon = next_flush_;
  flush_ended_.wait(lock, [&] { return flushes_.empty() || flushes_.front() >= horizon; });
  return !failed(status) && failures_ != earlier_failures ? NfsStat::io : status;
}

bool Node::needs_placing(const FileStat& stat, Clock::time_point now) const {
  return is_directory() || placed_ctime_ != nanoseconds(stat.stx_ctime) || now >= placed_until();
}

Clock::time_point Node::placed_until() const { return placed_at_.load() + placing_lifetime; }

Clock::time_point Node::resident_until(const Residency& residency, int reader,
                                       const FileStat& stat) {
  const Clock::time_point now = Clock::now();
  const int64_t ctime = nanoseconds(stat.stx_ctime);
  std::unique_lock lock(mutex_);
  if (now >= counted_.until) {
    counted_ = {now + placing_lifetime, ctime, false};
    lock.unlock();
    const bool resident = residency.of_data(reader, stat);
    lock.lock();
    counted_.resident = resident && counted_.ctime == ctime;
  }
  return counted_.resident && counted_.ctime == ctime ? counted_.until : Clock::time_point{};
}

void Node::placed(const FileStat& stat, Clock::time_point now) {
  placed_ctime_ = nanoseconds(stat.stx_ctime);
  placed_at_ = now;
}

bool Node::was_readable(const Identity& identity, const FileStat& stat) {
  const std::lock_guard lock(mutex_);
  return reader_ctime_ == nanoseconds(stat.stx_ctime) && reader_identity_ == identity;
}

void Node::set_readable(const Identity& identity, const FileStat& stat) {
  // Within one tick of the file system's clock, the mode could change and the ctime not.
  if (nanoseconds(stat.stx_ctime) < file_clock() - coarsest_tick) {
    const std::lock_guard lock(mutex_);
    reader_identity_ = identity;
    reader_ctime_ = nanoseconds(stat.stx_ctime);
  }
}

std::shared_ptr<const SortedListing> Node::listing() {
  const std::lock_guard lock(mutex_);
  return listing_;
}

void Node::keep_listing(std::shared_ptr<const SortedListing> listing) {
  const std::lock_guard lock(mutex_);
  listing_.swap(listing);
}

NfsStat File::refresh() {
  const NfsStat status = stat_of(fd(), stat);
  stat.stx_ino = node->id().inode;
  return status;
}

Attributes attributes_of(const FileStat& stat, uint64_t fsid) {
  return {.type = type_of(stat.stx_mode),
          .mode = stat.stx_mode & 07777U,
          .links = stat.stx_nlink,
          .uid = stat.stx_uid,
          .gid = stat.stx_gid,
          .size = stat.stx_size,
          .used = stat.stx_blocks * 512,
          .device = {stat.stx_rdev_major, stat.stx_rdev_minor},
          .fsid = fsid,
          .fileid = stat.stx_ino,
          .atime = time_of(stat.stx_atime),
          .mtime = time_of(stat.stx_mtime),
          .ctime = time_of(stat.stx_ctime)};
}

Change::Change(File& file, uint64_t fsid, WccData& wcc)
    : lock_(file.node->change_mutex_), file_(file), fsid_(fsid), wcc_(wcc) {
  wcc = {};
  if (file.changes == file.node->changes_ || !failed(file.refresh())) {
    wcc.before = {file.stat.stx_size, time_of(file.stat.stx_mtime), time_of(file.stat.stx_ctime)};
  }
}

Change::~Change() {
  Node& node = *file_.node;
  int64_t before = nanoseconds(file_.stat.stx_ctime);
  const uint64_t changes = ++node.changes_;
  if (!failed(file_.refresh())) {
    file_.changes = changes;
    wcc_.after = attributes_of(file_.stat, fsid_);
    // The new ctime is our own doing, and no sign of a rename.
    node.placed_ctime_.compare_exchange_strong(before, nanoseconds(file_.stat.stx_ctime));
  }
}

}  // namespace rdmarpc::nfs3
