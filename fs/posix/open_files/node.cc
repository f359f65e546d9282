#include "fs/posix/open_files/node.h"

#include <thread>

#include "fs/posix/open_files/change_counts.h"
#include "fs/posix/open_files/owner_open.h"

namespace rdmarpc::fs::posix {
namespace {

constexpr std::chrono::seconds check_lifetime{1};
constexpr int64_t longest_clock_tick = 10'000'000;

}  // namespace

Node::Node(std::shared_ptr<Writeback> writeback, const FileId& id, Opened file, bool read_write)
    : writeback_(std::move(writeback)),
      id_(id),
      charge_(writeback_->storage().descriptors()),
      fd_(std::move(file.fd)),
      format_(file.stat.stx_mode & S_IFMT) {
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

Task<Errc> Node::open(Context& context, LazyDescriptor& lazy, int flags, int& fd) {
  fd = lazy.number;
  if (fd >= 0) {
    co_return Errc::ok;
  }
  if (!S_ISREG(format_)) {
    co_return is_directory() ? Errc::is_directory : Errc::invalid;
  }
  // Only a file that is open for reading and writing can be held by a mapping.
  if (flags == O_WRONLY && writeback_->storage().residency().is_known_file_system()) {
    if (Fd both = reopen(fd_.get(), O_RDWR)) {
      fd = publish(lazy, std::move(both), true);
      co_return Errc::ok;
    }
  }
  Fd file = reopen(fd_.get(), flags);
  Errc status = status_of(file.get());
  if (!file && errno == EACCES) {
    const AsyncMutex::Lock held = co_await lock(context, IfAbandoned::go_on);
    fd = lazy.number;
    if (fd >= 0) {
      co_return Errc::ok;
    }
    status = reopen_as_owner(fd_.get(), flags, file);
    ++changes_;
  }
  if (!failed(status)) {
    fd = publish(lazy, std::move(file));
  }
  co_return status;
}

int Node::publish(LazyDescriptor& lazy, Fd file, bool also_reads) {
  const std::lock_guard lock(mutex_);
  if (lazy.number < 0) {
    lazy.charge.emplace(writeback_->storage().descriptors());
    lazy.owned = std::move(file);
    lazy.number = lazy.owned.get();
    if (also_reads && reader_.number < 0) {
      reader_.number = lazy.owned.get();
    }
  }
  return lazy.number;
}

int Node::try_reader() {
  if (reader_.number < 0) {
    if (Fd file = reopen(fd_.get(), O_RDONLY)) {
      publish(reader_, std::move(file));
    }
  }
  return reader_.number;
}

int Node::flushable() { return writer_.number >= 0 ? writer_.number.load() : try_reader(); }

Task<Errc> Node::flush(Context& context, bool data_only, IfAbandoned if_abandoned) {
  if (!S_ISREG(format_) && !is_directory()) {
    return writeback_->storage().flush_all(context);
  }
  return writeback_->queue().flush(context, data_only, if_abandoned, [this](bool only_data) {
    return writeback_->flush(flushable(), only_data);
  });
}

bool Node::needs_inside_check(const FileStat& stat, Clock::time_point now) const {
  return is_directory() || checked_ctime_ != nanoseconds(stat.stx_ctime) ||
         now >= checked_at_.load() + check_lifetime;
}

void Node::check_residency(const Residency& residency, int reader, const FileStat& stat) {
  const Clock::time_point now = Clock::now();
  const int64_t ctime = nanoseconds(stat.stx_ctime);
  std::unique_lock lock(mutex_);
  if (now >= residency_.until) {
    // The check takes about a millisecond for each GiB, so a large file has it less often.
    const auto gibibytes = static_cast<int64_t>(stat.stx_size >> 30);
    residency_ = {now + check_lifetime * std::clamp<int64_t>(gibibytes, 1, 60), ctime, false};
    lock.unlock();
    const bool resident = residency.has_data_in_memory(reader, stat);
    lock.lock();
    residency_.resident = resident && residency_.ctime == ctime;
  }
}

bool Node::is_resident(const FileStat& stat) {
  const std::lock_guard lock(mutex_);
  return residency_.resident && residency_.ctime == nanoseconds(stat.stx_ctime) &&
         Clock::now() < residency_.until;
}

void Node::note_not_resident() {
  const std::lock_guard lock(mutex_);
  residency_.resident = false;
}

void Node::passed_inside_check(const FileStat& stat, Clock::time_point now) {
  checked_ctime_ = nanoseconds(stat.stx_ctime);
  checked_at_ = now;
}

std::shared_ptr<const Acl> Node::acl(const FileStat& stat) {
  const std::lock_guard lock(mutex_);
  return acl_ctime_ == nanoseconds(stat.stx_ctime) ? acl_ : nullptr;
}

void Node::keep_acl(std::shared_ptr<const Acl> acl, const FileStat& stat) {
  const std::lock_guard lock(mutex_);
  acl_.swap(acl);
  acl_ctime_ = nanoseconds(stat.stx_ctime);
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

Change::Change(AsyncMutex::Lock lock, File& file, FileRef& report)
    : lock_(std::move(lock)), file_(file), report_(report) {
  report.before.reset();
  report.attributes.reset();
  if (file.changes == file.node->changes_ || !failed(file.refresh())) {
    report.before = attributes_of(file.stat);
    report.before->change = change_attribute(*report.before);
  }
}

Change::~Change() {
  Node& node = *file_.node;
  int64_t before = nanoseconds(file_.stat.stx_ctime);
  const uint64_t changes = ++node.changes_;
  if (!failed(file_.refresh())) {
    file_.changes = changes;
    Attributes& after = report_.attributes.emplace(attributes_of(file_.stat));
    // A ctime that is old and has not moved shows that nothing was changed.
    const bool may_have_changed =
        !is_unchanged_ && (before != nanoseconds(file_.stat.stx_ctime) ||
                           !is_before(file_.stat.stx_ctime, file_clock() - longest_clock_tick));
    after.change = may_have_changed ? count_change(after) : change_attribute(after);
    // This change caused the new ctime, so it is no sign of a rename.
    node.checked_ctime_.compare_exchange_strong(before, nanoseconds(file_.stat.stx_ctime));
  }
}

}  // namespace rdmarpc::fs::posix
