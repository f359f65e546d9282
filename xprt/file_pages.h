// A range of a file on its way to a socket. A pipe holds references to its pages, so sending them
// copies nothing, never waits for a disk, and survives the file's truncation.
#pragma once

#include <memory>

#include "base/fd.h"
#include "rdmarpc/xdr.h"

namespace rdmarpc::xprt {

class FilePages {
 public:
  /// Whether a range gains from splicing and fits a pipe, and a pipe is available now.
  static bool suits(uint64_t offset, size_t size);
  /// Splices `place.size()` bytes of the file from `offset` into a pipe, and may block. `place` is
  /// the reply buffer that the pages replace. Returns null if it cannot splice them all.
  static std::unique_ptr<FilePages> take(int file, uint64_t offset, Bytes place);

  explicit FilePages(Bytes place);
  ~FilePages();
  FilePages(const FilePages&) = delete;
  FilePages& operator=(const FilePages&) = delete;

  /// Whether these pages are to be sent in place of a piece of a reply.
  bool replaces(Bytes piece) const {
    return piece.data() == place_.data() && piece.size() == place_.size();
  }
  /// Sends the next bytes without blocking, and returns what splice(2) does. The thread must have
  /// SIGPIPE blocked.
  ssize_t send(int socket, size_t size, bool has_more) const;

 private:
  const Bytes place_;
  Fd pipe_;
};

}  // namespace rdmarpc::xprt
