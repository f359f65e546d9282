#include "runtime/loop.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <boost/test/unit_test.hpp>
#include <optional>

namespace rdmarpc::xprt {
namespace {

struct Pipe {
  explicit Pipe(Loop& loop) {
    std::array<int, 2> ends{};
    BOOST_REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    in.reset(ends[0]);
    out.reset(ends[1]);
    watch.emplace(
        loop, in.get(),
        [this](uint32_t events) {
          char byte = 0;
          const bool found = recv(in.get(), &byte, 1, 0) == 1;
          received += found ? 1 : 0;
          seen |= events;
          return found;
        },
        Watch::Kind::stream);
  }

  void send() const { BOOST_REQUIRE(::send(out.get(), "x", 1, 0) == 1); }

  Fd in;
  Fd out;
  std::optional<Watch> watch;
  unsigned received = 0;
  uint32_t seen = 0;
};

/// A loop that has taken its one busy stream out of epoll.
struct BusyLoop {
  BusyLoop() {
    for (int round = 0; round < 40; ++round) {
      busy.send();
      BOOST_REQUIRE(loop.run_once({}));
    }
    busy.send();
    BOOST_REQUIRE(!is_readable());
    BOOST_REQUIRE(loop.run_once({}));
  }

  bool is_readable() const {
    pollfd wanted{loop.descriptor(), POLLIN, 0};
    return poll(&wanted, 1, 0) == 1;
  }

  void rest() {
    while (loop.run_once_without_sleep()) {
    }
    BOOST_REQUIRE(!is_readable());
  }

  Loop loop{{.spin = std::chrono::microseconds(50)}};
  Pipe busy{loop};
};

BOOST_FIXTURE_TEST_SUITE(event_loop, BusyLoop)

BOOST_AUTO_TEST_CASE(a_busy_stream_wakes_a_loop_that_has_gone_to_rest) {
  rest();
  busy.send();
  BOOST_TEST(is_readable());
}

BOOST_AUTO_TEST_CASE(a_post_wakes_a_loop_that_has_gone_to_rest) {
  rest();
  bool ran = false;
  loop.post([&] { ran = true; });
  BOOST_TEST(is_readable());
  rest();
  BOOST_TEST(ran);
}

BOOST_AUTO_TEST_CASE(a_loop_rests_only_with_its_pollers_armed) {
  // Like a completion queue whose work was polled before its notification was read.
  struct OneShot final : Poller {
    bool poll() override { return false; }
    void arm() override { armed = true; }
    bool armed = true;
  };
  Loop unspinning;
  OneShot poller;
  unspinning.add(poller);
  const Fd notification(eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK));
  eventfd_t count = 0;
  const Watch watch(unspinning, notification.get(), [&](uint32_t) {
    eventfd_read(notification.get(), &count);
    poller.armed = false;
    return false;
  });
  while (unspinning.run_once_without_sleep()) {
  }
  BOOST_TEST(count == 1U);
  BOOST_TEST(poller.armed);
}

BOOST_AUTO_TEST_CASE(a_second_stream_starves_neither) {
  Pipe second(loop);
  busy.received = 0;
  for (int pass = 0; pass < 100; ++pass) {
    busy.send();
    second.send();
    loop.run_once({});
  }
  BOOST_TEST(busy.received == 100U);
  BOOST_TEST(second.received >= 80U);
}

BOOST_AUTO_TEST_CASE(a_busy_stream_can_change_its_events_and_go) {
  busy.watch->want(EPOLLOUT);
  BOOST_TEST(is_readable());
  loop.run_once({});
  BOOST_TEST((busy.seen & EPOLLOUT) != 0U);
  busy.watch.reset();
  rest();
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::xprt
