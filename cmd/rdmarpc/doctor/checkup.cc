#include "cmd/rdmarpc/doctor/checkup.h"

#include <cstdlib>

#include "base/log.h"
#include "cmd/common/command_line.h"
#include "cmd/common/process.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

constexpr std::string_view failed_verdict = "FAIL";

void print_row(std::string_view verdict, std::string_view step, std::string_view text) {
  print(fmt::format("{:4}  {:10}  {}\n", verdict, step, text));
}

}  // namespace

Checkup::Checkup(std::chrono::milliseconds limit)
    : limit_(limit),
      deadline_(std::chrono::steady_clock::now() + limit),
      watcher_([this] { watch(); }) {}

Checkup::~Checkup() {
  {
    const std::lock_guard lock(mutex_);
    over_ = true;
  }
  ended_.notify_one();
  watcher_.join();
}

void Checkup::begin(std::string step) {
  const std::lock_guard lock(mutex_);
  step_ = std::move(step);
  deadline_ = std::chrono::steady_clock::now() + limit_;
}

void Checkup::ok(std::string_view finding) {
  const std::lock_guard lock(mutex_);
  print_row("ok", step_, finding);
}

void Checkup::warn(std::string_view message, std::string_view fix) {
  const std::lock_guard lock(mutex_);
  note("warn", message, fix);
}

void Checkup::fail(std::string_view message, std::string_view fix) {
  const std::lock_guard lock(mutex_);
  note(failed_verdict, message, fix);
}

void Checkup::conclude() {
  const std::lock_guard lock(mutex_);
  if (!first_failure_.empty()) {
    throw Error(first_failure_);
  }
}

void Checkup::note(std::string_view verdict, std::string_view message, std::string_view fix) {
  const size_t end = message.find("; ");
  const std::string_view cause = message.substr(0, end);
  fix = end == message.npos ? fix : message.substr(end + 2);
  if (verdict == failed_verdict && first_failure_.empty()) {
    first_failure_ = fmt::format("{} failed: {}; {}", step_, cause, fix);
  }
  print_row(verdict, step_, cause);
  print_row("", "", fmt::format("fix: {}", fix));
}

void Checkup::watch() {
  std::unique_lock lock(mutex_);
  while (!over_ && std::chrono::steady_clock::now() < deadline_) {
    const auto deadline = deadline_;
    ended_.wait_until(lock, deadline);
  }
  if (over_) {
    return;
  }
  try {
    note(failed_verdict, fmt::format("it is still not over after {}", print_duration(limit_)),
         "look for a name server that does not answer, or in 'dmesg' for a stuck driver; if the "
         "server is only slow, raise --timeout");
  } catch (const Error& error) {
    print_error(error.what());
  }
  print_error(first_failure_);
  std::_Exit(exit_failure);
}

}  // namespace rdmarpc::cmd
