// A file that the server has open.
//
// A write-back error is told once to each descriptor that was open when it struck, and may be lost
// if none was. So a file has one Node, which stays open until its unstable writes are flushed, and
// every flush goes through it. A failure is counted, and so changes the write verifier, before any
// other flush of the file can report success. Clients then send their uncommitted data again.
//
// The NodeCache and the operations on workers own a Node. A shard only borrows one, since the last
// close of a file can block: the Node's destructor waits until every loan has ended.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <vector>

#include "base/log.h"
#include "fs/posix/open_files/residency.h"
#include "fs/posix/system_calls.h"
#include "fs/posix/users/identity.h"
#include "rdmarpc/fs/backend.h"
#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

class SortedListing;

/// What the files of one export share of stable storage.
class Storage {
 public:
  /// `root` is any readable descriptor on the file system, and must outlive this.
  Storage(int root, std::string name);

  /// How many flushes have failed.
  uint64_t failures() const { return failures_; }

  /// Flushes one file. If `fd` is -1 or cannot be flushed alone, flushes the whole file system.
  Errc flush(int fd, bool data_only);

 private:
  int root_;
  std::string name_;
  std::atomic<uint64_t> failures_{0};
  BoundedLog log_;
};

class Node {
 public:
  /// With `read_write` the descriptor is open for both. Otherwise it only holds the file.
  Node(Storage& storage, const FileId& id, Opened file, bool read_write);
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
  /// Not to be called within a Change.
  Errc reader(int& fd) { return descriptor(reader_, O_RDONLY, fd); }
  Errc writer(int& fd);
  /// The descriptor that reader() has opened, or -1.
  int open_reader() const { return reader_.number; }

  /// To be called after a write, while the node is still held.
  void mark_dirty() { dirty_ = true; }
  bool dirty() const { return dirty_; }
  /// How many flushes have failed. If it grows during a write and its flush, the data may be lost.
  uint64_t failures() const { return failures_; }
  Errc flush(bool data_only = false);

  /// Whether it has been open for writing with no write since `time`.
  bool writer_idle_since(Clock::time_point time) const;

  /// Whether the file must again be shown to be inside the export. A rename changes its ctime,
  /// and the rename of a directory above it is noticed within a second.
  bool needs_border_check(const FileStat& stat, Clock::time_point now) const;
  void passed_border_check(const FileStat& stat, Clock::time_point now);

  /// Asks Residency::of_data(), unless that was done within the last second.
  void check_residency(const Residency& residency, int reader, const FileStat& stat);
  /// Whether that check found the data in memory, within the last second and with this ctime.
  bool is_resident(const FileStat& stat);

  /// Remembers the last reader let in, for as long as the file's ctime stays the same.
  bool was_readable(const Credentials& identity, const FileStat& stat);
  void set_readable(const Credentials& identity, const FileStat& stat);

  std::shared_ptr<const SortedListing> listing();
  void keep_listing(std::shared_ptr<const SortedListing> listing);

  /// How many Changes have ended.
  uint64_t changes() const { return changes_; }

 private:
  friend class Change;

  struct Lazy {
    std::atomic<int> number{-1};
    Fd owned;
  };

  Errc descriptor(Lazy& lazy, int flags, int& fd);
  Errc publish(Lazy& lazy, Fd file, int& fd);
  int flushable();

  Storage& storage_;
  const FileId id_;
  const Fd fd_;
  const mode_t format_;
  Lazy reader_;
  Lazy writer_;

  std::atomic<unsigned> loans_{0};
  std::atomic<bool> dirty_{false};
  std::atomic<uint64_t> failures_{0};
  std::atomic<Clock::time_point> written_at_;
  std::atomic<int64_t> checked_ctime_{0};
  std::atomic<Clock::time_point> checked_at_{};

  /// Held across disk waits, by a Change.
  std::mutex change_mutex_;
  std::atomic<uint64_t> changes_{0};

  /// Guards the rest, and is never held across a disk wait.
  std::mutex mutex_;
  std::condition_variable flush_ended_;
  std::vector<uint64_t> flushes_;  ///< Those under way, in the order begun.
  uint64_t next_flush_ = 0;
  std::optional<Credentials> reader_identity_;
  int64_t reader_ctime_ = 0;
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

  int fd() const { return node->fd(); }
  /// Reads `stat` again, with the file's number as its inode number.
  Errc refresh();
};

/// Keeps other calls from changing a file, so that the attributes from before and after the scope
/// differ by this change alone. A client relies on that to keep its cache.
class Change {
 public:
  /// It notes both in `report`.
  Change(File& file, FileRef& report);
  ~Change();
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

 private:
  std::lock_guard<std::mutex> lock_;
  File& file_;
  FileRef& report_;
};

}  // namespace rdmarpc::fs::posix
