#include "cmd/common/process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {

void prepare_process() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) {
      limit.rlim_cur = limit.rlim_max;
      setrlimit(resource, &limit);
    }
  }
  std::signal(SIGXFSZ, SIG_IGN);
  // If standard error were closed, log lines would go into whichever file took its number.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) {
      throw Error("a standard stream is closed, and /dev/null cannot stand in; redirect it");
    }
  }
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output: " + errno_text(errno));
  }
}

void print_error(std::string_view message) {
  std::fputs(fmt::format("{}: {}\n", program_invocation_short_name, message).c_str(), stderr);
}

}  // namespace rdmarpc::cmd
