#include "cmd/rdmarpc/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "base/log.h"

namespace rdmarpc::cmd {
namespace {

constexpr std::chrono::milliseconds first_delay{500};
constexpr std::chrono::milliseconds redraw_interval{100};
/// The figures always get this room, so that the bar does not change its length with them.
constexpr size_t figures_width = 52;
constexpr size_t longest_bar = 50;

/// Returns one less than the terminal's width, since writing the last column may wrap.
size_t usable_columns() {
  winsize size{};
  return (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col : 80) - 1;
}

}  // namespace

std::string progress_line(uint64_t done, uint64_t total, std::chrono::duration<double> elapsed,
                          size_t columns) {
  const double share = done >= total ? 1 : static_cast<double>(done) / static_cast<double>(total);
  std::string line = fmt::format("{:3}%  {} of {}", static_cast<unsigned>(share * 100),
                                 size_text(done), size_text(total));
  if (done != 0 && elapsed.count() > 0) {
    const double time = elapsed.count() * (done >= total ? 1 : 1 / share - 1);
    const auto seconds = static_cast<uint64_t>(std::ceil(std::min(time, 1e9)));
    line +=
        fmt::format("  {}/s  {}:{:02}",
                    size_text(static_cast<uint64_t>(static_cast<double>(done) / elapsed.count())),
                    seconds / 60, seconds % 60);
  }
  if (columns >= figures_width + 10) {
    const size_t length = std::min(columns - figures_width - 3, longest_bar);
    std::string bar(static_cast<size_t>(share * static_cast<double>(length)), '=');
    bar.resize(length, ' ');
    line = fmt::format("[{}] {}", bar, line);
  }
  return line.substr(0, columns);
}

ProgressBar::ProgressBar() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() { end_line(); }

void ProgressBar::end_line() {
  if (std::exchange(drawn_, false)) {
    std::fputc('\n', stderr);
  }
}

void ProgressBar::update(uint64_t done, uint64_t total) {
  if (!on_terminal_) {
    return;
  }
  const Clock::time_point now = Clock::now();
  if (!start_) {
    start_ = now;
    next_draw_ = now + first_delay;
  }
  if (now >= next_draw_ || (drawn_ && done >= total)) {
    const size_t columns = usable_columns();
    std::string line = progress_line(done, total, now - *start_, columns);
    line.resize(columns, ' ');
    std::fprintf(stderr, "\r%s", line.c_str());
    drawn_ = true;
    next_draw_ = now + redraw_interval;
  }
}

}  // namespace rdmarpc::cmd
