// usage: locker FILE r|rw. It answers each line of its input with one, for checks to drive:
//   lock r|w START LENGTH    wait r|w START LENGTH    test r|w START LENGTH
//   unlock - START LENGTH    flock r|w|-              write CHARACTER START
// SIGUSR1 interrupts a wait.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string_view>

int main(int argc, char** argv) {
  struct sigaction interrupt = {};
  interrupt.sa_handler = [](int) {};
  ::sigaction(SIGUSR1, &interrupt, nullptr);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const int file = argc == 3 ? ::open(argv[1], argv[2][1] == 'w' ? O_RDWR : O_RDONLY) : -1;
  if (file < 0) {
    std::perror("locker");
    return 1;
  }
  std::printf("%d\n", ::getpid());
  char line[128];
  while (std::fgets(line, sizeof line, stdin) != nullptr) {
    char word[8] = {};
    char kind = '-';
    long start = 0;
    long length = 0;
    std::sscanf(line, "%7s %c %ld %ld", word, &kind, &start, &length);
    const std::string_view verb = word;
    const auto by_kind = [&](int read, int write, int none) {
      return kind == 'r' ? read : kind == 'w' ? write : none;
    };
    struct flock lock = {static_cast<short>(by_kind(F_RDLCK, F_WRLCK, F_UNLCK)), SEEK_SET, start,
                         length};
    const int command = verb == "test" ? F_GETLK : verb == "wait" ? F_SETLKW : F_SETLK;
    if (verb == "exit") {
      break;
    }
    if (verb == "write") {
      const bool is_written = ::pwrite(file, &kind, 1, start) == 1 && ::fsync(file) == 0;
      std::puts(is_written ? "ok" : ::strerrorname_np(errno));
    } else if ((verb == "flock" ? ::flock(file, by_kind(LOCK_SH, LOCK_EX, LOCK_UN) | LOCK_NB)
                                : ::fcntl(file, command, &lock)) != 0) {
      std::puts(::strerrorname_np(errno));
    } else if (verb == "test" && lock.l_type != F_UNLCK) {
      std::printf("%c %ld %ld\n", lock.l_type == F_WRLCK ? 'w' : 'r', lock.l_start, lock.l_len);
    } else {
      std::puts("ok");
    }
  }
}
