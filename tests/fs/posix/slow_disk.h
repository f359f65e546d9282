// Lets a test see, hold and fail this program's writes, flushes and readings of directories.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <string>

namespace rdmarpc::fs::test {

enum class DiskCall { write, flush_all, flush_data, flush_mapping, flush_file_system, list };

inline bool is_flush(DiskCall call) { return call != DiskCall::write && call != DiskCall::list; }

class SlowDisk {
 public:
  using Filter = std::function<bool(DiskCall call, const std::string& path)>;

  /// It is never destroyed, since background threads may outlast a test.
  static SlowDisk& instance();

  /// Counts calls from now on, and holds or fails none.
  void reset();
  /// These calls wait until the next hold() or release().
  void hold(Filter filter);
  void release() { hold(nullptr); }
  /// The next such call to go on gets this errno.
  void fail_once(Filter filter, int error);

  size_t held();
  /// How many such calls have begun.
  size_t count(const Filter& filter);

  /// Gives the errno that the call is to fail with, or 0.
  int pass(DiskCall call, const std::function<std::string()>& find_path);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool is_watching_ = false;
  Filter holds_;
  Filter fails_;
  int error_ = 0;
  size_t held_ = 0;
  std::map<std::pair<DiskCall, std::string>, size_t> counts_;
};

}  // namespace rdmarpc::fs::test
