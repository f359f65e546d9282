// A Client and a Session each have a ClientCore: one shard, and the threads that take turns to run
// it.
#pragma once

#include <future>

#include "clnt/driver.h"
#include "rdmarpc/error.h"
#include "svc/shards/shard.h"

namespace rdmarpc::clnt {

class ClientCore {
 public:
  /// `has_calls` is called on the loop. Throws Error.
  ClientCore(TransportOptions options, Credential credential, std::function<bool()> has_calls);

  svc::Shard& shard() const { return *shard_; }
  const CreatingProcess& creator() const { return shard_->loop().creator(); }

  /// Runs `begin(done)` on the loop, and returns once `done()` has been called there. Throws Error
  /// on that loop, and in the child of a fork().
  template <class Begin>
  void await(Begin begin) {
    creator().require_own();
    if (shard_->loop().is_current()) {
      throw Error("this would wait for its own thread; do it outside of callbacks and handlers");
    }
    Driver::Waiter waiter;
    shard_->loop().post([&] { begin([&] { driver_->signal(waiter); }); });
    driver_->wait(waiter);
  }

  /// Runs `function` on the loop, and passes on what it returns or throws.
  template <class Function>
  auto run(Function function) {
    std::packaged_task<decltype(function())()> task(std::move(function));
    auto result = task.get_future();
    await([&](auto done) {
      task();
      done();
    });
    return result.get();
  }

  detail::CallPointer call(svc::Route& route, const detail::CallSpec& spec,
                           const CallOptions& options);
  void start(svc::Route& route, const detail::CallSpec& spec, const CallOptions& options,
             svc::OutgoingCall::Completion done);

  void add(Program program);
  std::map<std::string, uint64_t> counters() const;

  /// `close` runs on the loop, and leads to every connection closing. Routes may be destroyed
  /// afterwards.
  void stop(const std::function<void(std::function<void()> done)>& close) noexcept;

 private:
  const Credential credential_;
  const std::shared_ptr<svc::Shard> shard_;
  /// Only the loop uses this.
  svc::ProgramTable programs_;
  std::optional<Driver> driver_;
};

}  // namespace rdmarpc::clnt
