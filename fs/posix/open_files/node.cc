#include "fs/posix/open_files/node.h"

#include <algorithm>
#include <thread>

#include "fs/posix/open_files/owner_open.h"

namespace rdmarpc::fs::posix {
namespace {

constexpr std::chrono::seconds check_lifetime{1};

}  // namespace

Storage::Storage(int root, std::string name) : root_(root), name_(std::move(name)) {}

Errc Storage::flush(int fd, bool data_only) {
  if (fd >= 0 && (data_only ? ::fdatasync(fd) : ::fsync(fd)) == 0) {
    return Errc::ok;
  }
  if ((fd < 0 || errno == EINVAL) && ::syncfs(root_) == 0) {
    return Errc::ok;
  }
  const int error = errno;
  ++failures_;
  log_(LogLevel::error, "cannot flush to {}: {}; clients will send their uncommitted data again",
       name_, errno_text(error));
  // Never Errc::try_later: a second flush would succeed, with the data still lost.
  return error == ENOSPC || error == EDQUOT ? from_errno(error) : Errc::io;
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

Node::~Node() {
  while (loans_.load(std::memory_order_acquire) != 0) {
    std::this_thread::yield();
  }
}

Node::Loan Node::lend() {
  loans_.fetch_add(1, std::memory_order_relaxed);
  return Loan(this);
}

Errc Node::writer(int& fd) {
  written_at_.store(Clock::now(), std::memory_order_relaxed);
  return descriptor(writer_, O_WRONLY, fd);
}

bool Node::writer_idle_since(Clock::time_point time) const {
  return writer_.number >= 0 && written_at_.load() < time;
}

Errc Node::descriptor(Lazy& lazy, int flags, int& fd) {
  fd = lazy.number;
  if (fd >= 0) {
    return Errc::ok;
  }
  if (!S_ISREG(format_)) {
    return is_directory() ? Errc::is_directory : Errc::invalid;
  }
  Fd file = reopen(fd_.get(), flags);
  Errc status = status_of(file.get());
  if (!file && errno == EACCES) {
    const std::lock_guard lock(change_mutex_);
    status = reopen_as_owner(fd_.get(), flags, file);
    ++changes_;
  }
  return failed(status) ? status : publish(lazy, std::move(file), fd);
}

Errc Node::publish(Lazy& lazy, Fd file, int& fd) {
  const std::lock_guard lock(mutex_);
  if (lazy.number < 0) {
    lazy.owned = std::move(file);
    lazy.number = lazy.owned.get();
  }
  fd = lazy.number;
  return Errc::ok;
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

Errc Node::flush(bool data_only) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = next_flush_++;
  const uint64_t earlier_failures = failures_;
  flushes_.push_back(ticket);
  lock.unlock();

  dirty_ = false;
  const Errc status = storage_.flush(flushable(), data_only);

  lock.lock();
  failures_ += failed(status) ? 1 : 0;
  std::erase(flushes_, ticket);
  flush_ended_.notify_all();
  // A flush that ran beside this one may have been told of the error in its place.
  const uint64_t horizon = next_flush_;
  flush_ended_.wait(lock, [&] { return flushes_.empty() || flushes_.front() >= horizon; });
  return !failed(status) && failures_ != earlier_failures ? Errc::io : status;
}

bool Node::needs_border_check(const FileStat& stat, Clock::time_point now) const {
  return is_directory() || checked_ctime_ != nanoseconds(stat.stx_ctime) ||
         now >= checked_at_.load() + check_lifetime;
}

void Node::check_residency(const Residency& residency, int reader, const FileStat& stat) {
  const Clock::time_point now = Clock::now();
  const int64_t ctime = nanoseconds(stat.stx_ctime);
  std::unique_lock lock(mutex_);
  if (now >= residency_.until) {
    residency_ = {now + check_lifetime, ctime, false};
    lock.unlock();
    const bool resident = residency.of_data(reader, stat);
    lock.lock();
    residency_.resident = resident && residency_.ctime == ctime;
  }
}

bool Node::is_resident(const FileStat& stat) {
  const std::lock_guard lock(mutex_);
  return residency_.resident && residency_.ctime == nanoseconds(stat.stx_ctime) &&
         Clock::now() < residency_.until;
}

void Node::passed_border_check(const FileStat& stat, Clock::time_point now) {
  checked_ctime_ = nanoseconds(stat.stx_ctime);
  checked_at_ = now;
}

bool Node::was_readable(const Credentials& identity, const FileStat& stat) {
  const std::lock_guard lock(mutex_);
  return reader_ctime_ == nanoseconds(stat.stx_ctime) && reader_identity_ == identity;
}

void Node::set_readable(const Credentials& identity, const FileStat& stat) {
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

Errc File::refresh() {
  const Errc status = stat_of(fd(), stat);
  stat.stx_ino = node->id().inode;
  return status;
}

Change::Change(File& file, FileRef& report)
    : lock_(file.node->change_mutex_), file_(file), report_(report) {
  report.before.reset();
  report.attributes.reset();
  if (file.changes == file.node->changes_ || !failed(file.refresh())) {
    report.before = attributes_of(file.stat);
  }
}

Change::~Change() {
  Node& node = *file_.node;
  int64_t before = nanoseconds(file_.stat.stx_ctime);
  const uint64_t changes = ++node.changes_;
  if (!failed(file_.refresh())) {
    file_.changes = changes;
    report_.attributes = attributes_of(file_.stat);
    // The new ctime is our own doing, and no sign of a rename.
    node.checked_ctime_.compare_exchange_strong(before, nanoseconds(file_.stat.stx_ctime));
  }
}

}  // namespace rdmarpc::fs::posix
