// A ManagedEndpoint takes an Endpoint through the life cycle in fabric.h, for any protocol.
//
// The owner runs whatever blocks through run_off_loop(), and closing waits for that job. Posted
// buffers stay the fabric's until the endpoint has been destroyed, since not every device flushes.
#pragma once

#include "xprt/fabric/fabric.h"

namespace rdmarpc::xprt::fabric {

class ManagedEndpoint {
 public:
  class Owner {
   public:
    /// Returns a job for a helper thread, which runs the job, then destroys the endpoint, and then
    /// destroys the job. Free memory windows in the job's body, since they must go before the
    /// endpoint. Move posted buffers into its captures, since they must outlive the endpoint.
    virtual Job make_teardown_job() = 0;
    /// The endpoint is gone, so every posted buffer is the owner's again.
    virtual void endpoint_destroyed() = 0;

   protected:
    ~Owner() = default;
  };

  ManagedEndpoint(Loop& loop, std::unique_ptr<Endpoint> endpoint, Owner& owner)
      : loop_(loop), owner_(owner), endpoint_(std::move(endpoint)) {}

  /// The endpoint may be used until close(), and by a job that is running then.
  Endpoint& operator*() const { return *endpoint_; }
  Endpoint* operator->() const { return endpoint_.get(); }

  bool is_running_job() const { return running_job_; }
  /// Runs `work` off the loop. Afterwards `then` runs on the loop, unless close() has been called
  /// meanwhile. Jobs are not queued, so call this only while is_running_job() is false, and not
  /// after close().
  void run_off_loop(Job work, Job then);
  /// Throws Error.
  void attach(Events& events);
  /// Ends the events, and leads to Owner::endpoint_destroyed(). With `fault`, what was sent need
  /// not reach the peer. Call it only once. The ManagedEndpoint and its Owner must live until
  /// endpoint_destroyed() is called.
  void close(bool fault);

 private:
  void destroy();

  Loop& loop_;
  Owner& owner_;
  std::unique_ptr<Endpoint> endpoint_;
  bool attached_ = false;
  bool running_job_ = false;
  bool closed_ = false;
  Deferred destroy_{[this] { destroy(); }};
};

}  // namespace rdmarpc::xprt::fabric
