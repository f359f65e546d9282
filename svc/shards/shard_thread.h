#pragma once

#include <thread>

#include "base/log.h"
#include "base/thread.h"
#include "svc/shards/shard.h"

namespace rdmarpc::svc {

/// A shard and the thread that runs it.
class ShardThread {
 public:
  explicit ShardThread(Shard& shard)
      : shard_(shard),
        deadline_([this] { cut_short(); }),
        thread_(
            start_thread(fmt::format("rpc-shard-{}", shard.loop().index()), [this] { run(); })) {}

  void pin(unsigned cpu) { pin_thread(thread_, cpu); }
  void move_to(const cpu_set_t& cpus) { move_thread(thread_, cpus); }

  void drain(Duration timeout) {
    shard_.loop().post([this, timeout] {
      stopping_ = true;
      deadline_.start(shard_.loop(), timeout);
      shard_.drain();
    });
  }

  /// Returns whether every call finished.
  bool join() {
    thread_.join();
    return finished_all_;
  }

 private:
  void run() {
    // Calls whose clients have gone are waited for too: they may be halfway through a change.
    while (!stopping_ || !shard_.is_inactive() ||
           (shard_.calls_lent() != 0 && deadline_.running())) {
      shard_.loop().run_once();
    }
    deadline_.cancel();
  }

  void cut_short() {
    finished_all_ = shard_.calls_in_use() == 0;
    shard_.for_each_connection(
        [&](const xprt::Connection& each) { finished_all_ &= !each.is_open(); });
    shard_.close_all("the shutdown timeout ran out");
  }

  Shard& shard_;
  Timer deadline_;
  bool stopping_ = false;
  bool finished_all_ = true;
  std::thread thread_;
};

}  // namespace rdmarpc::svc
