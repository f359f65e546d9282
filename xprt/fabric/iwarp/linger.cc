#include "xprt/fabric/iwarp/linger.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <climits>

#include "runtime/loop.h"

namespace rdmarpc::xprt::fabric::iwarp {
namespace {

using namespace std::chrono_literals;

constexpr Duration max_linger = 2s;
constexpr Duration max_linger_without_progress = 250ms;

}  // namespace

bool discard_input(int socket) {
  const ssize_t size = recv(socket, nullptr, INT_MAX, MSG_TRUNC);
  return size > 0 || (size < 0 && errno == EAGAIN);
}

void linger(int socket, bool loopback) {
  const TimePoint start = Clock::now();
  TimePoint progress = start;
  int least = INT_MAX;
  int left = 0;
  // Loopback loses nothing, so there is no need to wait for delayed acknowledgements.
  while (ioctl(socket, loopback ? SIOCOUTQNSD : SIOCOUTQ, &left) == 0 && left > 0) {
    const TimePoint now = Clock::now();
    if (left < least) {
      least = left;
      progress = now;
    }
    if (now - start > max_linger || now - progress > max_linger_without_progress ||
        !discard_input(socket)) {
      return;
    }
    pollfd input{socket, POLLIN, 0};
    poll(&input, 1, 1);
  }
}

}  // namespace rdmarpc::xprt::fabric::iwarp
