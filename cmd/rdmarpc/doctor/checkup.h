#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace rdmarpc::cmd {

/// Prints the doctor's findings, one step at a time.
///
/// Calls have deadlines of their own, but a resolver or a driver can block for ever. So a thread
/// watches, and if a step outlasts `limit` it reports that as a failure and ends the process.
class Checkup {
 public:
  explicit Checkup(std::chrono::milliseconds limit);
  ~Checkup();
  Checkup(const Checkup&) = delete;
  Checkup& operator=(const Checkup&) = delete;

  /// Names the findings that follow, and restarts the time limit.
  void begin(std::string step);

  void ok(std::string_view finding);
  /// A message is "CAUSE; FIX", as an Error's is. `fix` is for a message that has only a cause.
  void warn(std::string_view message, std::string_view fix = {});
  void fail(std::string_view message, std::string_view fix = {});

  /// Throws the first failure as an Error.
  void conclude();

 private:
  void note(std::string_view verdict, std::string_view message, std::string_view fix);
  void watch();

  const std::chrono::milliseconds limit_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool over_ = false;
  std::string step_;
  std::chrono::steady_clock::time_point deadline_;
  std::string first_failure_;
  std::thread watcher_;
};

}  // namespace rdmarpc::cmd
