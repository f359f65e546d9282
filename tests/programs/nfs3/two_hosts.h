// Two network namespaces joined by a veth pair, for a client that is not on the server's machine.
#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>

#include <cstdlib>

#include "base/fd.h"
#include "tests/programs/nfs3/support.h"

namespace rdmarpc::nfs3::test {

/// While it lives, this thread and what it starts are on the server's host, 192.0.2.1.
class TwoHosts {
 public:
  TwoHosts() : home_(current()), client_(fresh()), server_(fresh()) {
    run(fmt::format("ip link add near type veth peer name far netns /proc/{}/fd/{}", ::getpid(),
                    client_.get()));
    run("ip link set lo up && ip address add 192.0.2.1/24 dev near && ip link set near up");
    on_client([] { run("ip address add 192.0.2.2/24 dev far && ip link set far up"); });
  }
  ~TwoHosts() { ::setns(home_.get(), CLONE_NEWNET); }
  TwoHosts(const TwoHosts&) = delete;
  TwoHosts& operator=(const TwoHosts&) = delete;

  /// The threads that `work` starts stay on the client's host.
  template <class Work>
  void on_client(Work work) const {
    must(::setns(client_.get(), CLONE_NEWNET));
    work();
    must(::setns(server_.get(), CLONE_NEWNET));
  }

 private:
  static Fd current() { return Fd(::open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)); }

  static Fd fresh() {
    must(::unshare(CLONE_NEWNET));
    return current();
  }

  static void run(const std::string& command) { must(std::system(command.c_str()) == 0 ? 0 : -1); }

  Fd home_;
  Fd client_;
  Fd server_;
};

}  // namespace rdmarpc::nfs3::test
