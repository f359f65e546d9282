// The threads of an operation on many files. A job owns what it works on, and a directory is owned
// by the jobs within it, so that it is finished when the last of them ends.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <vector>

#include "programs/nfs3/client.h"

namespace rdmarpc::nfs3 {

/// Any thread may use every function but run().
class Jobs {
 public:
  /// `options` must outlive this.
  explicit Jobs(const BatchOptions& options) : options_(options) {}
  ~Jobs();

  /// The latest job runs first, which keeps few directories open.
  void add(std::function<void()> job);
  /// Returns when no job is left, with the number of failures. Throws what has stopped them.
  size_t run();

  /// Runs a step, unless the jobs have been stopped. An Error from the step is reported, and a
  /// failure that would affect the other steps too stops all jobs.
  void attempt(const std::function<void()>& step) noexcept;
  bool has_failures() const { return failures_ != 0; }

  /// Adds bytes to the total that is reported.
  void expect(uint64_t bytes);
  /// Returns the Progress for the copy of one file.
  Progress progress_of_file();

 private:
  void work();
  void stop(std::exception_ptr cause);
  void advance(uint64_t earlier, uint64_t now);

  const BatchOptions& options_;
  std::atomic<size_t> failures_ = 0;
  std::atomic<bool> is_stopped_ = false;

  /// Callbacks run under this lock, and it guards the two counts.
  std::mutex report_mutex_;
  uint64_t done_ = 0;
  uint64_t total_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::function<void()>> waiting_;
  unsigned running_ = 0;
  std::exception_ptr cause_of_stop_;
};

}  // namespace rdmarpc::nfs3
