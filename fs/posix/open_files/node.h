// A file that the server has open. An export has at most one Node for a file, apart from those that
// serve a single read-only operation on a shard.
//
// The NodeCache and the operations on workers own a Node. A shard only borrows one, since the last
// close of a file can block: the Node's destructor waits until every loan has ended.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>

#include "fs/posix/open_files/writeback.h"
#include "fs/posix/system_calls.h"
#include "fs/posix/users/identity.h"
#include "fs/posix/waits/async_mutex.h"
#include "rdmarpc/fs/backend.h"
#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

class SortedListing;

class Node {
 public:
  /// With `read_write` the descriptor is open for reading and writing. Otherwise the descriptor
  /// only refers to the file, as with O_PATH, and is not used for I/O.
  Node(std::shared_ptr<Writeback> writeback, const FileId& id, Opened file, bool read_write);
  ~Node();

  struct EndLoan {
    void operator()(Node* node) const { node->loans_.fetch_sub(1, std::memory_order_release); }
  };
  /// Keeps the node's descriptors open without owning it. Its holder must not block.
  using Loan = std::unique_ptr<Node, EndLoan>;
  /// The node must have an owner during this call.
  Loan lend();

  const FileId& id() const { return id_; }
  int fd() const { return fd_.get(); }
  bool is_directory() const { return S_ISDIR(format_); }

  /// Descriptors of a regular file, opened with the server's own rights: check the caller's first.
  /// Not to be called with the node's lock.
  Task<Errc> reader(Context& context, int& fd) { return open(context, reader_, O_RDONLY, fd); }
  Task<Errc> writer(Context& context, int& fd) { return open(context, writer_, O_WRONLY, fd); }
  /// The descriptors that reader() and writer() have opened, or -1.
  int open_reader() const { return reader_.number; }
  int open_writer() const { return writer_.number; }
  /// Opens the file for reading if the server's rights allow that, and returns open_reader().
  int try_reader();

  /// The lock that a Change needs.
  Task<AsyncMutex::Lock> lock(Context& context, IfAbandoned if_abandoned) {
    return change_mutex_.lock(context, if_abandoned);
  }

  Writeback& writeback() const { return *writeback_; }
  /// Returns when a flush that began after this call has ended.
  Task<Errc> flush(Context& context, bool data_only = false,
                   IfAbandoned if_abandoned = IfAbandoned::go_on);
  /// The descriptor to flush the file through, which it may open, or -1.
  int flushable();

  /// Whether the file must again be shown to be inside the export. A rename changes its ctime,
  /// and the rename of a directory above it is noticed within a second.
  bool needs_inside_check(const FileStat& stat, Clock::time_point now) const;
  void passed_inside_check(const FileStat& stat, Clock::time_point now);

  /// Asks Residency::has_data_in_memory(), unless its last answer is still valid.
  void check_residency(const Residency& residency, int reader, const FileStat& stat);
  /// Whether the last answer of check_residency() was yes, is still valid, and was for this ctime.
  bool is_resident(const FileStat& stat);
  /// To be called when a read has shown is_resident() to be wrong.
  void note_not_resident();

  /// Gives the access ACL that was kept for this ctime, or null.
  std::shared_ptr<const Acl> acl(const FileStat& stat);
  void keep_acl(std::shared_ptr<const Acl> acl, const FileStat& stat);

  std::shared_ptr<const SortedListing> listing();
  void keep_listing(std::shared_ptr<const SortedListing> listing);

  /// How many Changes have ended.
  uint64_t changes() const { return changes_; }

 private:
  friend class Change;

  struct LazyDescriptor {
    std::atomic<int> number{-1};
    std::optional<Charge> charge;
    Fd owned;
  };

  Task<Errc> open(Context& context, LazyDescriptor& lazy, int flags, int& fd);
  /// Returns the descriptor to use, which is not `file` if another thread published one first.
  int publish(LazyDescriptor& lazy, Fd file, bool also_reads = false);

  const std::shared_ptr<Writeback> writeback_;
  const FileId id_;
  const Charge charge_;
  const Fd fd_;
  const mode_t format_;
  LazyDescriptor reader_;
  LazyDescriptor writer_;

  std::atomic<unsigned> loans_{0};
  std::atomic<int64_t> checked_ctime_{0};
  std::atomic<Clock::time_point> checked_at_{};

  AsyncMutex change_mutex_;
  std::atomic<uint64_t> changes_{0};

  /// Guards the rest, and is never held across a disk wait.
  std::mutex mutex_;
  std::shared_ptr<const Acl> acl_;
  int64_t acl_ctime_ = 0;
  std::shared_ptr<const SortedListing> listing_;
  struct {
    Clock::time_point until;
    int64_t ctime = 0;
    bool resident = false;
  } residency_;
};

/// A node in use by an operation, and its latest attributes.
struct File {
  static constexpr uint64_t unknown = UINT64_MAX;

  /// It owns nothing if there is a `loan`.
  std::shared_ptr<Node> node;
  Node::Loan loan;
  FileStat stat{};
  uint64_t changes = unknown;  ///< Node::changes() from before `stat` was taken.

  /// Takes a loan in place of owning a node. Returns false if it is null.
  bool borrow(Node::Loan lent) {
    loan = std::move(lent);
    node = std::shared_ptr<Node>(std::shared_ptr<Node>(), loan.get());
    return loan != nullptr;
  }
  int fd() const { return node->fd(); }
  /// Reads `stat` again, with the file's number as its inode number.
  Errc refresh();
};

/// A change to a file under its lock, so that the attributes from before and after the scope differ
/// by this change alone. A client relies on that to keep its cache.
class Change {
 public:
  /// It notes both sets of attributes in `report`.
  Change(AsyncMutex::Lock lock, File& file, FileRef& report);
  ~Change();
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  /// Records that the operation has left the file unchanged, so that clients keep what they have
  /// cached.
  void mark_unchanged_if(bool is_unchanged) { is_unchanged_ = is_unchanged; }

 private:
  const AsyncMutex::Lock lock_;
  File& file_;
  FileRef& report_;
  bool is_unchanged_ = false;
};

}  // namespace rdmarpc::fs::posix
