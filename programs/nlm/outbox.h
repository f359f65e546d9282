// Calls to other hosts' lock managers and status monitors, whose ports their portmappers know.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <random>
#include <thread>

#include "programs/nlm/call_attempt.h"
#include "rdmarpc/rpc.h"

namespace rdmarpc::nlm {

template <class... T>
std::vector<std::byte> encoded(const T&... values) {
  std::vector<std::byte> bytes(xdr::size_of(values...));
  xdr::Encoder encoder(bytes);
  encoder(values...);
  return bytes;
}

struct Outcome {
  /// Nothing if no attempt was answered.
  std::optional<Bytes> results;
  /// An attempt that was not answered may have run.
  bool may_have_run = false;
};

struct HostCall {
  /// The route's ports are ignored.
  Route route;
  uint32_t program = 0;
  uint32_t version = 0;
  uint32_t procedure = 0;
  std::vector<std::byte> arguments;
  /// It is sent at most once, and no reply is awaited.
  bool one_way = false;
  /// It is for this machine's own status monitor, which need not be a client.
  bool is_local = false;
  /// For this long it is tried again.
  std::chrono::milliseconds patience{};
  // Both run on the Outbox's thread.
  /// It is asked just before each sending. If it returns false, `done` never runs.
  std::function<bool()> is_wanted{};
  std::function<void(const Outcome&)> done{};
};

/// One thread makes all the calls, many at once. Any thread may use it, and nothing blocks.
class Outbox {
 public:
  /// Nothing goes to a host unless `may_call` says so just before. Throws Error.
  Outbox(uint16_t portmapper_port, std::function<bool(const Address&)> may_call);
  ~Outbox() { stop(); }

  /// Starts the thread, unless that has been done. Throws std::system_error.
  void start();

  /// A call without `done` is dropped if too many are waiting.
  void send(HostCall call);
  /// Drops the calls that have not ended, and waits for the thread.
  void stop();

 private:
  using Clock = std::chrono::steady_clock;

  struct Job {
    HostCall call;
    Clock::time_point give_up_at;
    /// This is when the attempt must end if there is one, and otherwise when the next begins.
    Clock::time_point due{};
    unsigned failures = 0;
    /// It is 0 while the portmapper is being asked.
    uint16_t port = 0;
    std::optional<CallAttempt> attempt{};
    bool may_have_run = false;
    bool has_ended = false;
  };

  void run();
  void start_due(Clock::time_point now);
  void wait_and_step();
  void begin(Job& job, uint16_t port, const CallHeader& header, Bytes arguments);
  void ask_portmapper(Job& job);
  void follow(Job& job);
  void retry(Job& job);
  static void end(Job& job, std::optional<Bytes> results);

  const uint16_t portmapper_port_;
  const std::function<bool(const Address&)> may_call_;
  const Credential credential_ = Credential::of_process();
  const Fd wake_;
  // Only the thread uses these two.
  std::list<Job> jobs_;
  std::mt19937 xids_{std::random_device()()};

  std::mutex mutex_;
  std::list<Job> arrivals_;
  size_t unfinished_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

/// The port in a portmapper's results for a host of this family, or 0.
uint16_t port_in(Bytes results, int family);

}  // namespace rdmarpc::nlm
