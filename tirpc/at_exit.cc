#include "tirpc/at_exit.h"

#include <future>
#include <mutex>
#include <vector>

#include "base/fork.h"
#include "base/log.h"
#include "base/thread.h"

namespace rdmarpc::tirpc {
namespace {

struct ExitWork {
  std::weak_ptr<void> owner;
  std::chrono::seconds timeout;
  std::function<void()> work;
};

struct ExitList {
  CreatingProcess creator;
  std::mutex mutex;
  std::vector<ExitWork> entries;
};

constinit ForkSafeMutex exit_list_mutex;
// The list is never destroyed, since handles may come and go while the process exits.
constinit std::atomic<ExitList*> exit_list{nullptr};

void run_exit_list() noexcept try {
  ExitList& list = *exit_list;
  if (list.creator.is_inherited()) {
    return;
  }
  const std::unique_lock lock(list.mutex, std::try_to_lock);
  for (size_t left = lock ? list.entries.size() : 0; left != 0; --left) {
    const ExitWork& entry = list.entries[left - 1];
    if (const std::shared_ptr<void> owner = entry.owner.lock()) {
      // The work runs on another thread, since exit() may come from a signal handler, with any lock
      // held.
      std::packaged_task<void()> task([owner, work = entry.work] { work(); });
      const std::future<void> done = task.get_future();
      start_thread("rpc-exit", std::move(task)).detach();
      done.wait_for(entry.timeout);
    }
  }
} catch (const std::exception& error) {
  log(LogLevel::warning, "the last calls and replies may not have been sent: {}", error.what());
}

ExitList& own_exit_list() {
  const std::lock_guard lock(exit_list_mutex);
  if (exit_list == nullptr) {
    exit_list = new ExitList;
    std::atexit(run_exit_list);
  } else if (exit_list.load()->creator.is_inherited()) {
    exit_list = new ExitList;
  }
  return *exit_list;
}

}  // namespace

void run_at_exit(std::weak_ptr<void> owner, std::chrono::seconds timeout,
                 std::function<void()> work) {
  ExitList& list = own_exit_list();
  const std::lock_guard lock(list.mutex);
  std::erase_if(list.entries, [](const ExitWork& each) { return each.owner.expired(); });
  list.entries.push_back({std::move(owner), timeout, std::move(work)});
}

}  // namespace rdmarpc::tirpc
