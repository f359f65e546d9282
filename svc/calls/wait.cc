#include "svc/calls/wait.h"

#include "svc/shards/shard.h"

namespace rdmarpc::svc {

class Wait::Handle {
 public:
  explicit Handle(std::shared_ptr<Wait> wait) : wait_(std::move(wait)) {}
  Handle(Handle&& other) noexcept = default;
  ~Handle() {
    if (wait_) {
      wait_->end(State::cancelled);
    }
  }

  bool operator()() { return wait_ && std::exchange(wait_, nullptr)->end(State::woken); }

 private:
  std::shared_ptr<Wait> wait_;
};

Waker Wait::waker_for(std::shared_ptr<Wait> wait) { return Handle(std::move(wait)); }

bool Wait::end(State how) {
  if (change(State::starting, how)) {
    return true;
  }
  if (!change(State::waiting, how)) {
    return false;
  }
  call_.shard.engine().handlers->workers.wake(call_);
  return true;
}

}  // namespace rdmarpc::svc
