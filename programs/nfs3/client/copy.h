// What get and put share.
#pragma once

#include <deque>
#include <future>
#include <random>

#include "base/log.h"
#include "programs/nfs3/client/remote.h"

namespace rdmarpc::nfs3 {

/// Calls in flight, whose results are taken in the order sent. It waits for the rest when it is
/// destroyed, so declare it after the memory that they send.
template <class A, class R>
class Pipeline {
 public:
  struct Done {
    A arguments;
    Result<R> result;
  };

  /// `action` is as for Remote::call().
  Pipeline(Remote& remote, std::string_view action, const Procedure<A, R>& procedure)
      : remote_(remote), action_(action), procedure_(procedure) {}
  ~Pipeline() {
    for (const Sent& sent : sent_) {
      sent.result.wait();
    }
  }

  bool empty() const { return sent_.empty(); }
  bool full() const { return sent_.size() >= remote_.options().depth; }

  /// The call must do no harm if it runs twice.
  void send(const A& arguments, size_t max_bulk) {
    auto promise = std::make_shared<std::promise<Result<R>>>();
    std::future<Result<R>> result = promise->get_future();
    remote_.caller().call_async(
        procedure_, arguments, [promise](Result<R> done) { promise->set_value(std::move(done)); },
        remote_.call_options(max_bulk));
    sent_.push_back({arguments, max_bulk, std::move(result)});
  }

  /// The oldest call, once it has succeeded.
  Done take() {
    Sent sent = std::move(sent_.front());
    sent_.pop_front();
    Result<R> result = sent.result.get();
    if (result.status().code == Status::Code::timed_out) {
      remote_.fail(action_, result.status());
    }
    if (!result || result->status == NfsStat::jukebox) {
      return {sent.arguments, remote_.call(action_, procedure_, sent.arguments, sent.max_bulk)};
    }
    remote_.require(action_, result->status);
    return {sent.arguments, std::move(result)};
  }

 private:
  struct Sent {
    A arguments;
    size_t max_bulk;
    std::future<Result<R>> result;
  };

  Remote& remote_;
  std::string_view action_;
  Procedure<A, R> procedure_;
  std::deque<Sent> sent_;
};

/// For a copy until it is whole.
inline std::string temporary_name() {
  std::random_device random;
  return fmt::format(".rdmarpc-{:08x}{:08x}", random(), random());
}

[[noreturn]] inline void fail_locally(std::string_view action, const std::string& path) {
  const int error = errno;
  throw Error(fmt::format("cannot {} {}: {}", action, escaped(path), errno_text(error)));
}

/// Tells a Progress how far the copy is, often enough that it can cancel a slow copy.
class Meter {
 public:
  Meter(Remote& remote, const Progress& progress, uint64_t total)
      : remote_(remote), progress_(progress), total_(total) {
    repeat();
    remote_.on_pause([this] { repeat(); });
  }
  ~Meter() { remote_.on_pause(nullptr); }
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  void reach(uint64_t done) {
    done_ = done;
    repeat();
  }

  void repeat() const {
    if (progress_) {
      progress_(done_, total_);
    }
  }

 private:
  Remote& remote_;
  const Progress& progress_;
  uint64_t total_;
  uint64_t done_ = 0;
};

}  // namespace rdmarpc::nfs3
