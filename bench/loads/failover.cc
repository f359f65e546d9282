// How long a Session's calls are held up when one of two loaded paths fails, on default settings.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "rdmarpc/log.h"
#include "rdmarpc/server.h"
#include "rdmarpc/session.h"
#include "tests/support/relay.h"

namespace rdmarpc {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Procedure<uint32_t, uint32_t> count{0x2fff0002, 1, 1, "COUNT", {4, 0}, false};
constexpr int depth = 16;
constexpr int rounds = 9;

/// Keeps calls in flight, and notes the slowest.
class Load {
 public:
  explicit Load(const Session& session) : session_(session) {
    for (int i = 0; i < depth; ++i) {
      call();
    }
  }

  ~Load() {
    stopping_ = true;
    stopped_.get_future().wait();
  }

  double take_slowest_ms() { return slowest_ms_.exchange(0); }
  int errors() const { return errors_; }

 private:
  void call() {
    session_.call_async(count, 0, [this, start = Clock::now()](const Result<uint32_t>& result) {
      const std::chrono::duration<double, std::milli> took = Clock::now() - start;
      slowest_ms_ = std::max(slowest_ms_.load(), took.count());
      errors_ += result ? 0 : 1;
      if (!stopping_) {
        call();
      } else if (--in_flight_ == 0) {
        stopped_.set_value();
      }
    });
  }

  const Session& session_;
  std::atomic<double> slowest_ms_{0};
  std::atomic<int> errors_{0};
  std::atomic<bool> stopping_{false};
  int in_flight_ = depth;
  std::promise<void> stopped_;
};

template <class Condition>
void await(const char* what, Condition condition) {
  const auto deadline = Clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (Clock::now() > deadline) {
      throw Error(fmt::format("gave up waiting for {}", what));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void measure(const std::string& url, bool black_hole) {
  std::vector<double> stalls;
  for (int round = 0; round < rounds; ++round) {
    test::Relay relay(url);
    const Session session(relay.url() + "," + url);
    Load load(session);
    const auto await_traffic = [&](size_t path) {
      const uint64_t calls = session.paths()[path].calls;
      await("a path to carry load", [&] { return session.paths()[path].calls > calls + 1000; });
    };
    await_traffic(0);
    load.take_slowest_ms();
    black_hole ? relay.hold() : relay.reset();
    await("the path to fail", [&] { return session.paths()[0].failures != 0; });
    await_traffic(1);
    if (black_hole) {
      relay.heal();
    }
    await_traffic(0);
    stalls.push_back(load.take_slowest_ms());
    if (load.errors() != 0) {
      throw Error("a call failed");
    }
  }
  std::ranges::sort(stalls);
  fmt::print("slowest call across a {}: {:.1f} ms ({:.1f} to {:.1f})\n",
             black_hole ? "black hole" : "reset", stalls[rounds / 2], stalls.front(),
             stalls.back());
}

}  // namespace
}  // namespace rdmarpc

int main() {
  using namespace rdmarpc;
  try {
    set_log_level(LogLevel::error);
    Server server({.shards = 1});
    Program program("count", count.program, count.version);
    program.add(count, [](uint32_t value) { return value + 1; });
    server.add(std::move(program));
    const std::string url = server.listen("rdma+tcp://127.0.0.1:0").to_string();
    measure(url, false);
    measure(url, true);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "failover: %s\n", error.what());
    return 1;
  }
}
