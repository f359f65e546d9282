#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace rdmarpc::cmd {

/// One line of at most `columns` characters: "[=====     ]  50%  1 GiB of 2 GiB  1.5 GiB/s  0:01".
/// The time is what remains, or at the end what the copy took.
std::string progress_line(uint64_t done, uint64_t total, std::chrono::duration<double> elapsed,
                          size_t columns);

/// Shows a copy's progress on standard error, if that is a terminal and the copy is a long one.
class ProgressBar {
 public:
  ProgressBar();
  /// Ends the line.
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void update(uint64_t done, uint64_t total);
  /// Makes room for a message. The bar goes on below it.
  void end_line();

 private:
  using Clock = std::chrono::steady_clock;

  bool on_terminal_;
  bool drawn_ = false;
  std::optional<Clock::time_point> start_;
  Clock::time_point next_draw_;
};

}  // namespace rdmarpc::cmd
