#pragma once

#include <memory>

#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs {

/// Calls Backend::release() when it is destroyed, to end a Backend::hold(). It does not keep the
/// back end open, since an export may be removed while clients have files open.
class FileHold {
 public:
  FileHold(std::weak_ptr<Backend> backend, const FileId& file)
      : backend_(std::move(backend)), file_(file) {}
  ~FileHold() {
    if (const std::shared_ptr<Backend> backend = backend_.lock()) {
      backend->release(file_);
    }
  }
  FileHold(const FileHold&) = delete;
  FileHold& operator=(const FileHold&) = delete;

 private:
  const std::weak_ptr<Backend> backend_;
  const FileId file_;
};

}  // namespace rdmarpc::fs
