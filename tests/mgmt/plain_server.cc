// A Server with an Admin and no daemon around it, which prints what rdmarpcd would. Its echo
// program has an awkward name, fails every WRITE, and on a READ makes the file "stalled" and blocks
// the shard until that is removed. Given URLs, it is a client instead, and holds a session on them.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "programs/echo/echo.h"
#include "rdmarpc/admin.h"
#include "rdmarpc/session.h"

int main(int argc, char** argv) try {
  using namespace rdmarpc;
  if (argc > 1) {
    const Session session{std::string_view(argv[1])};
    pause();
    return 0;
  }
  Program program("odd \"name\"\n\x1b[2J\xff", echo::program_number, echo::version);
  program.add(echo::write.number,
              {.handler = [](Call call) { call.fail(AcceptStat::system_err); }, .name = "WRITE"});
  const auto stall = [](Call call) {
    mknod("stalled", S_IFREG | S_IRUSR, 0);
    while (access("stalled", F_OK) == 0) {
      usleep(10'000);
    }
    call.fail(AcceptStat::system_err);
  };
  program.add(echo::read.number, {.handler = stall, .name = "READ"});

  Server server({.shards = 1});
  server.add(std::move(program));
  const Admin admin(server, {.address = "unix:admin.sock", .metrics = "127.0.0.1:0"});
  const Url url = server.listen("rdma+tcp://127.0.0.1:0");

  // Only now, so that the threads above cannot have inherited the mask.
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  std::cout << "listening on " << url.to_string() << "\nmetrics on " << admin.metrics_url()
            << "\nready\n"
            << std::flush;
  int signal = 0;
  sigwait(&stop, &signal);
  server.stop();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
