#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/descriptors.h"
#include "fs/exports/exports.h"

namespace rdmarpc::fs {

/// Checks, opens and replaces the exports of one table. nfs::Service describes each function and
/// option. They may all block.
class ExportManager : public std::enable_shared_from_this<ExportManager> {
 public:
  struct Options {
    std::string state_directory;
    size_t open_files = 0;
    size_t index_entries = 0;
  };

  static void check(const Options& options, const std::vector<ExportOptions>& exports,
                    const std::vector<std::string>& served);

  explicit ExportManager(Options options) : options_(std::move(options)) {}

  std::shared_ptr<const ExportTable> table() const { return table_; }
  std::function<void()> prepare(std::vector<ExportOptions> wanted,
                                const std::vector<std::string>& reopen);
  std::vector<std::string> replaced_directories(std::chrono::milliseconds patience) const;

 private:
  /// `wanted` has been through checked().
  std::shared_ptr<Export> open_export(ExportOptions wanted);
  /// It needs the lock.
  void reserve_descriptors();

  const Options options_;
  const std::shared_ptr<ExportTable> table_ = std::make_shared<ExportTable>();
  std::mutex mutex_;                          ///< It serializes changes to the table.
  std::shared_ptr<VolumeSettings> settings_;  ///< It is null until there is an export.
  /// This stops connections from using the descriptors that files may need.
  std::optional<DescriptorReserve> reserve_;
};

}  // namespace rdmarpc::fs
