// A Stream makes one call after another, and a connection has `depth` of them. A connection's
// streams all finish their calls on one thread, so they share its Measurement without a lock. The
// main thread reads it once every stream has ended.
#include "cmd/rdmarpc/load.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <thread>

#include "base/log.h"
#include "cmd/common/units.h"
#include "programs/echo/echo.h"

namespace rdmarpc::cmd {
namespace {

using Clock = std::chrono::steady_clock;

/// What all streams share.
struct Run {
  Load load;
  CallOptions call_options;
  /// Every unchecked write sends this.
  std::vector<std::byte> data{};
  Clock::time_point deadline{};
  std::atomic<bool> failed = false;

  std::mutex mutex{};
  std::condition_variable stream_ended{};
  size_t streams_running = 0;
};

class Stream {
 public:
  Stream(Run& run, const Caller& client, Measurement& measurement, uint64_t first_seed)
      : run_(run),
        client_(client),
        measurement_(measurement),
        next_seed_(first_seed),
        data_(run.data.size()) {}

  void run_blocking() {
    bool more = true;
    while (more) {
      next_call([&](const auto& procedure, const auto& arguments) {
        more = finish(client_.call(procedure, arguments, run_.call_options));
      });
    }
    end();
  }

  void start_async() {
    next_call([this](const auto& procedure, const auto& arguments) {
      client_.call_async(
          procedure, arguments,
          [this](const auto& result) { finish(result) ? start_async() : end(); },
          run_.call_options);
    });
  }

 private:
  template <class Send>
  void next_call(Send send) {
    seed_.reset();
    if (run_.load.verify || calls_++ % spot_check_interval == 0) {
      seed_ = next_seed_++;
      echo::fill_pattern(data_, *seed_);
    }
    sent_ = Clock::now();
    switch (run_.load.operation) {
      case Operation::null:
        return send(echo::null, xdr::Void{});
      case Operation::read:
        return send(echo::read, echo::ReadArguments{run_.load.size, seed_});
      case Operation::write:
        return send(echo::write, echo::WriteArguments{{seed_ ? data_ : run_.data}, seed_});
    }
  }

  static bool is_right(xdr::Void /*results*/) { return true; }
  bool is_right(xdr::Bulk data) const {
    return data.bytes.size() == run_.load.size && (!seed_ || echo::is_pattern(data.bytes, *seed_));
  }
  bool is_right(echo::WriteResults results) const {
    return results.size == run_.load.size && results.intact;
  }

  /// Returns true if another call should follow.
  template <class R>
  bool finish(const Result<R>& result) {
    const Clock::time_point now = Clock::now();
    if (!result || !is_right(*result)) {
      fail(result.status());
      return false;
    }
    measurement_.latency.add(now - sent_);
    return now < run_.deadline && !run_.failed.load(std::memory_order_relaxed) &&
           (run_.load.stop == nullptr || !run_.load.stop->load(std::memory_order_relaxed));
  }

  void fail(const Status& status) {
    ++measurement_.errors;
    if (run_.failed.exchange(true)) {
      return;
    }
    measurement_.first_error =
        status.ok() ? "the data that arrived is not what was sent; suspect the network or memory"
                    : status.message();
    if (!status.ok() && run_.load.size > TransportOptions().max_payload) {
      measurement_.first_error +=
          fmt::format("; the server needs --max-payload {} or more", print_size(run_.load.size));
    }
  }

  void end() {
    const std::lock_guard lock(run_.mutex);
    --run_.streams_running;
    run_.stream_ended.notify_one();
  }

  Run& run_;
  const Caller& client_;
  Measurement& measurement_;
  uint64_t calls_ = 0;
  uint64_t next_seed_;
  /// This seeds the pattern of the call in flight, if that call is checked.
  std::optional<uint64_t> seed_;
  std::vector<std::byte> data_;
  Clock::time_point sent_;
};

/// Returns the time from the first call to the last reply.
Clock::duration run_streams(Run& run, std::deque<Stream>& streams) {
  // At depth 1 the blocking call is the faster way, since the caller moves its own bytes.
  const bool blocking = run.load.depth == 1;
  std::vector<std::jthread> threads;
  std::unique_lock lock(run.mutex);
  run.streams_running = streams.size();
  for (size_t i = 0; blocking && i < streams.size(); ++i) {
    threads.emplace_back([&, i] {
      run.mutex.lock();  // waits until all threads exist, so that making them is not measured
      run.mutex.unlock();
      streams[i].run_blocking();
    });
  }
  const Clock::time_point start = Clock::now();
  run.deadline = start + run.load.duration;
  lock.unlock();
  for (size_t i = 0; !blocking && i < streams.size(); ++i) {
    streams[i].start_async();
  }
  lock.lock();
  run.stream_ended.wait(lock, [&] { return run.streams_running == 0; });
  return Clock::now() - start;
}

std::vector<PathStatus> sum_paths(const std::deque<Session>& sessions) {
  std::vector<PathStatus> sums;
  for (const Session& session : sessions) {
    const std::vector<PathStatus> paths = session.paths();
    sums.resize(paths.size());
    for (size_t i = 0; i < paths.size(); ++i) {
      PathStatus& sum = sums[i];
      sum.path = paths[i].path;
      sum.connections_up += paths[i].connections_up;
      sum.calls += paths[i].calls;
      sum.resends += paths[i].resends;
      sum.failures += paths[i].failures;
      sum.last_error = paths[i].last_error.empty() ? sum.last_error : paths[i].last_error;
    }
  }
  return sums;
}

/// `C` is Client or Session, and `arguments` make one.
template <class C>
Measurement measure(const Load& load, std::chrono::milliseconds timeout, const auto&... arguments) {
  Run run{.load = load, .call_options = {.timeout = timeout}};
  if (load.operation == Operation::read) {
    run.call_options.max_bulk = load.size;
  } else if (load.operation == Operation::write) {
    run.data.resize(load.size);
    echo::fill_pattern(run.data, 0);
  }

  // The clients are declared last and so destroyed first, since their callbacks use the other two.
  std::vector<Measurement> parts(load.connections);
  std::deque<Stream> streams;
  std::deque<C> clients;
  std::mt19937_64 seeds(std::random_device{}());
  for (Measurement& part : parts) {
    const Caller& client = clients.emplace_back(arguments...);
    for (unsigned i = 0; i < load.depth; ++i) {
      streams.emplace_back(run, client, part, seeds());
    }
  }

  Measurement total;
  total.elapsed = run_streams(run, streams);
  for (const Measurement& part : parts) {
    total.latency += part.latency;
    total.errors += part.errors;
    total.first_error += part.first_error;  // only one part has it
  }
  if constexpr (std::is_same_v<C, Session>) {
    total.paths = sum_paths(clients);
  }
  return total;
}

}  // namespace

Measurement run_load(const Load& load, const std::string& url, const ClientOptions& options,
                     std::chrono::milliseconds timeout) {
  return measure<Client>(load, timeout, url, options);
}

Measurement run_load(const Load& load, const std::vector<Path>& paths,
                     const SessionOptions& options, std::chrono::milliseconds timeout) {
  return measure<Session>(load, timeout, paths, options);
}

}  // namespace rdmarpc::cmd
