// The unstable writes of one file, until they are flushed.
//
// A write-back error is reported once to each open file that existed when it occurred, and may be
// lost if none was. So the open file that took a write stays until it is flushed, and every flush
// goes through the file's one Writeback. A failure is counted, and so changes the write verifier,
// before any other flush of the file can report success. Clients then send their uncommitted data
// again.
//
// As a rule a descriptor keeps the open file. When the cache has no room for that, a mapping of one
// page, which is never accessed, keeps it. msync(2) of it flushes through the same open file, and
// so reports the same errors.
//
// The file's Node and its slot in the cache own the Writeback. The slot outlasts the Node for as
// long as there is something to flush.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "fs/posix/open_files/storage.h"

namespace rdmarpc::fs::posix {

class Writeback {
 public:
  explicit Writeback(std::shared_ptr<Storage> storage);
  ~Writeback();

  Storage& storage() const { return *storage_; }
  FlushQueue& queue() { return queue_; }

  /// To be called after a write that ends at `end`, while its descriptor is still held. Returns
  /// whether it is the first since the last flush.
  bool note_write(uint64_t end);
  bool needs_flush();
  /// Whether no error can be missed if the file's descriptors are closed.
  bool may_close();
  /// Makes may_close() true if it can. `writer` has taken the writes.
  void hold_by_mapping(int writer);

  // These two are for the queue to run.

  /// `fd` is as for Storage::flush(), and is the one that took the writes if that is still open.
  Errc flush(int fd, bool data_only);
  /// Flushes the data of a file that has no descriptor.
  Errc flush_by_mapping();

 private:
  class Mapping;

  const std::shared_ptr<Storage> storage_;
  FlushQueue queue_;
  std::mutex mutex_;  ///< It guards the rest, and is never held across a disk wait.
  bool dirty_ = false;
  uint64_t written_end_ = 0;
  std::unique_ptr<Mapping> mapping_;
};

}  // namespace rdmarpc::fs::posix
