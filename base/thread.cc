#include "base/thread.h"

#include <pthread.h>
#include <sched.h>

#include <csignal>

#include "base/log.h"
#include "base/machine.h"
#include "rdmarpc/error.h"

namespace rdmarpc {
namespace {

class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) {
      sigdelset(&all, fault);
    }
    pthread_sigmask(SIG_SETMASK, &all, &saved_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

}  // namespace

std::thread start_thread(std::string name, Callback<void()> body) {
  const SignalsBlocked inherited;
  return std::thread([name = std::move(name), body = std::move(body)]() mutable {
    pthread_setname_np(pthread_self(), name.substr(0, 15).c_str());
    body();
  });
}

void start_background_thread(std::string name, Callback<void()> body) {
  std::thread thread = start_thread(std::move(name), std::move(body));
  move_thread(thread, process_cpus());
  thread.detach();
}

void pin_thread(std::thread& thread, unsigned cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (pthread_setaffinity_np(thread.native_handle(), sizeof set, &set) != 0) {
    throw Error(fmt::format(
        "cannot pin a shard to CPU {}: this process may not run there; list only CPUs that "
        "'taskset -pc $$' shows",
        cpu));
  }
}

void move_thread(std::thread& thread, const cpu_set_t& cpus) {
  pthread_setaffinity_np(thread.native_handle(), sizeof cpus, &cpus);
}

}  // namespace rdmarpc
