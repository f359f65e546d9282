// What get and put share.
#pragma once

#include <deque>
#include <future>
#include <random>

#include "base/log.h"
#include "programs/nfs3/client/session.h"

namespace rdmarpc::nfs3 {

/// Calls in flight, whose results are taken in the order sent. It waits for the rest when it goes,
/// so declare it after the memory that they send.
template <class A, class R>
class Pipeline {
 public:
  struct Done {
    A arguments;
    Result<R> result;
  };

  /// `action` is as for Session::call().
  Pipeline(Session& session, std::string_view action, const Procedure<A, R>& procedure)
      : session_(session), action_(action), procedure_(procedure) {}
  ~Pipeline() {
    for (const Sent& sent : sent_) {
      sent.result.wait();
    }
  }

  bool empty() const { return sent_.empty(); }
  bool full() const { return sent_.size() >= session_.options().depth; }

  /// The call must do no harm if it runs twice.
  void send(const A& arguments, size_t max_bulk) {
    auto promise = std::make_shared<std::promise<Result<R>>>();
    std::future<Result<R>> result = promise->get_future();
    session_.client().call_async(
        procedure_, arguments, [promise](Result<R> done) { promise->set_value(std::move(done)); },
        session_.call_options(max_bulk));
    sent_.push_back({arguments, max_bulk, std::move(result)});
  }

  /// The oldest call, once it has succeeded.
  Done take() {
    Sent sent = std::move(sent_.front());
    sent_.pop_front();
    Result<R> result = sent.result.get();
    if (result.status().code == Status::Code::timed_out) {
      session_.fail(action_, result.status().message());
    }
    if (!result || result->status == NfsStat::jukebox) {
      return {sent.arguments, session_.call(action_, procedure_, sent.arguments, sent.max_bulk)};
    }
    session_.require(action_, result->status);
    return {sent.arguments, std::move(result)};
  }

 private:
  struct Sent {
    A arguments;
    size_t max_bulk;
    std::future<Result<R>> result;
  };

  Session& session_;
  std::string_view action_;
  Procedure<A, R> procedure_;
  std::deque<Sent> sent_;
};

/// The size of each READ or WRITE: the server's limit, within ours.
inline uint32_t piece_size(Session& session, const Handle& file, uint32_t FsInfo::* limit) {
  const uint32_t offered = session.call("examine", proc::fsinfo, file)->ok.*limit;
  const size_t own = std::min<size_t>(max_transfer, session.options().client.transport.max_payload);
  return static_cast<uint32_t>(std::clamp<size_t>(offered, 512, own));
}

/// For a copy until it is whole.
inline std::string temporary_name() {
  std::random_device random;
  return fmt::format(".rdmarpc-{:08x}{:08x}", random(), random());
}

[[noreturn]] inline void fail_locally(std::string_view action, const std::string& path) {
  throw Error(fmt::format("cannot {} {}: {}", action, path, errno_text(errno)));
}

inline void report(const Progress& progress, uint64_t done, uint64_t total) {
  if (progress) {
    progress(done, total);
  }
}

}  // namespace rdmarpc::nfs3
