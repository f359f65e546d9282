// One NULL in flight on each of many connections, all carried by one thread of a Session.
#include <future>

#include "bench/loads/load.h"
#include "programs/echo/echo.h"
#include "rdmarpc/session.h"

namespace rdmarpc::bench {
namespace {

/// Used on the session's thread until `ended`.
struct Spread {
  void call() {
    session.call_async(echo::null, {}, [this](const Result<xdr::Void>& reply) {
      ++calls;
      right &= reply.status().ok();
      if (right && Clock::now() < deadline) {
        call();
      } else if (--in_flight == 0) {
        ended.set_value();
      }
    });
  }

  const Session& session;
  Clock::time_point deadline;
  unsigned in_flight;
  uint64_t calls = 0;
  bool right = true;
  std::promise<void> ended{};
};

void measure(const Operands& operands) {
  const auto connections = static_cast<unsigned>(std::stoul(operands[1]));
  const Session session({Path{.url = operands[0], .connections = connections}});
  for (const Clock::time_point limit = seconds_from_now("10");
       session.paths()[0].connections_up != connections;) {
    require(Clock::now() < limit, "not every connection came up");
  }

  const Clock::time_point start = Clock::now();
  Spread spread{session, seconds_from_now(operands[2]), connections};
  const std::future<void> ended = spread.ended.get_future();
  for (unsigned stream = 0; stream < connections; ++stream) {
    spread.call();
  }
  ended.wait();
  require(spread.right, "a call failed");
  report(spread.calls, 0, start);
}

}  // namespace
}  // namespace rdmarpc::bench

int main(int argc, char** argv) {
  constexpr std::array usage{"URL", "CONNECTIONS", "SECONDS"};
  return rdmarpc::bench::run(argc, argv, usage, rdmarpc::bench::measure);
}
